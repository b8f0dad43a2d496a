package proc

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestMain lets this binary stand in for scalesim: as a child, and as a run that starts one.
func TestMain(m *testing.M) {
	switch args := os.Args[1:]; {
	case slices.Index(args, Subcommand) == 0:
		os.Exit(Main(args[1:], func(args []string) error {
			if args[0] == "idle" {
				time.Sleep(time.Hour)
			}
			return errors.New(args[1])
		}))
	case slices.Index(args, "parent") == 0:
		p, err := Start(Spec{Name: "child", Dir: args[1], Args: args[3:]})
		if err != nil {
			panic(err)
		}
		if args[2] == "release" {
			p.Release()
		}
		fmt.Println(p.PID)
		_, _ = io.Copy(io.Discard, os.Stdin)
	default:
		m.Run()
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func startChild(t *testing.T, dir string, args ...string) *Process {
	t.Helper()
	p, err := Start(Spec{Name: "child", Dir: dir, Args: args})
	check(t, err)
	t.Cleanup(func() { check(t, p.Stop(0)) })
	return p
}

// startParent returns once a process of its own has started a child.
func startParent(t *testing.T, dir, mode string, args ...string) (parent *exec.Cmd, child *Process) {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	parent = exec.Command(self, append([]string{"parent", dir, mode}, args...)...)
	_, err = parent.StdinPipe()
	check(t, err)
	out, err := parent.StdoutPipe()
	check(t, err)
	check(t, parent.Start())
	t.Cleanup(func() { _, _ = parent.Process.Kill(), parent.Wait() })
	_, err = bufio.NewReader(out).ReadString('\n')
	check(t, err)
	child = Find(dir, "child")
	t.Cleanup(func() { check(t, child.Stop(0)) })
	return parent, child
}

func TestStartFindStop(t *testing.T) {
	dir := t.TempDir()
	p := startChild(t, dir, "idle", "-")
	if _, err := Start(Spec{Name: "child", Dir: dir}); err == nil || !strings.Contains(err.Error(), "already runs") {
		t.Errorf("a second start: %v", err)
	}
	if found := Find(dir, "child"); found == nil || found.PID != p.PID || !slices.Equal(Names(dir), []string{"child"}) {
		t.Errorf("found %+v among %q", found, Names(dir))
	}
	check(t, p.Stop(0))
	if p.Err() != nil || Find(dir, "child") != nil || len(Names(dir)) > 0 {
		t.Errorf("after Stop: %v, with %q left", p.Err(), Names(dir))
	}
}

func TestExitsAreExplained(t *testing.T) {
	for want, args := range map[string][]string{
		"child exited (exit status 1); its log ends:\n  Error: no disk":              {"fail", "no disk"},
		"child exited (exit status 7); its log ends:\n  one\n  two":                  Guarded("sh", "-c", "echo one; echo two >&2; exit 7"),
		"child exited (exit status 0) and its log is empty":                          Guarded("true"),
		"child exited (exit status 137); its log ends:\n  Error: sh: signal: killed": Guarded("sh", "-c", "kill -9 $$"),
	} {
		p := startChild(t, t.TempDir(), args...)
		<-p.Done()
		if got := p.Err().Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyAReleasedChildOutlivesItsParent(t *testing.T) {
	released, stays := startParent(t, t.TempDir(), "release", "idle", "-")
	holding, goes := startParent(t, t.TempDir(), "hold", "idle", "-")
	check(t, errors.Join(released.Process.Kill(), holding.Process.Kill()))
	eventually(t, "the child's end", goes.Ended)
	if stays.Ended() {
		t.Error("the released child has ended")
	}
}

func TestAStalePIDFileSignalsNobody(t *testing.T) {
	bystander := exec.Command("sleep", "600")
	bystander.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	check(t, bystander.Start())
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "run"), 0o700))
	for _, mark := range []uint64{0, 1<<62 + 1} {
		check(t, os.WriteFile(pidPath(dir, "child"), []byte(family{bystander.Process.Pid, mark}.String()), 0o600))
		if Find(dir, "child") != nil {
			t.Error("a process that holds no lock was found")
		}
		Forget(dir, "child")
	}
	check(t, bystander.Process.Signal(syscall.SIGTERM))
	if err := bystander.Wait(); err == nil || err.Error() != "signal: terminated" {
		t.Errorf("the bystander ended with %v", err)
	}
}

func TestLogTail(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "logs"), 0o700))
	for log, want := range map[string]string{
		"":                                 "",
		" \n\n":                            "",
		"a\n\xff\n":                        "\n  it ends:\n    a\n    ?",
		strings.Repeat("é", tailLineWidth): "\n  it ends:\n    " + strings.Repeat("é", tailLineWidth/2) + "...",
		"early\n" + strings.Repeat("b\n", tailLines):    "\n  it ends:" + strings.Repeat("\n    b", tailLines),
		"a\npanic: x\n" + strings.Repeat("stack\n", 99): "\n  it ends:\n    panic: x" + strings.Repeat("\n    stack", tailLines-1),
	} {
		check(t, os.WriteFile(LogPath(dir, "child"), []byte(log), 0o600))
		if got := QuoteTail("\n  it", LogTail(dir, "child")); got != want {
			t.Errorf("%.20q: got %q, want %q", log, got, want)
		}
	}
}
