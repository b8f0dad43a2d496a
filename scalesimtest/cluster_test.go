package scalesimtest_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/scalesimtest"
)

// victimVariable makes the test binary play a test that is about to be killed.
const victimVariable = "SCALESIMTEST_VICTIM"

func TestMain(m *testing.M) {
	if os.Getenv(victimVariable) != "" {
		log.Fatal(playVictim())
	}
	if testcluster.Short() {
		m.Run()
		return
	}
	binary, err := testcluster.FindBinary()
	home, homeErr := os.MkdirTemp("", "scalesimtest-")
	if err := errors.Join(err, homeErr, os.Setenv("SCALESIM", binary), os.Setenv("SCALESIM_HOME", home)); err != nil {
		log.Fatal(err)
	}
	m.Run()
	_ = os.RemoveAll(home)
}

// playVictim prints where its cluster is once a long scenario is under way.
func playVictim() error {
	ctx := context.Background()
	cluster, err := scalesimtest.Start(ctx, scalesimtest.Options{Nodes: 1})
	if err != nil {
		return err
	}
	go func() { log.Fatal(cluster.Run(ctx, "testdata/web.yaml", "--set", "hold=1h")) }()
	if err := cluster.WaitForPods(ctx, "", "app=web", 10); err != nil {
		return err
	}
	fmt.Println(cluster.Kubeconfig)
	time.Sleep(time.Hour)
	return errors.New("not killed")
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func TestCluster(t *testing.T) {
	testcluster.SkipIfShort(t)
	cluster := scalesimtest.New(t, scalesimtest.Options{Nodes: 2, Profile: "turbo"})

	t.Run("a wait that fails says why", func(t *testing.T) {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "picky", Labels: map[string]string{"app": "picky"}},
			Spec:       corev1.PodSpec{NodeSelector: map[string]string{"no": "such"}, Containers: []corev1.Container{{Name: "c", Image: "c"}}},
		}
		if _, err := kubernetes.NewForConfigOrDie(cluster.Config).CoreV1().Pods("default").Create(t.Context(), pod, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
		var err error
		for wait := time.Second; wait < time.Minute && (err == nil || !strings.Contains(err.Error(), "not scheduled")); wait *= 2 {
			ctx, cancel := context.WithTimeout(t.Context(), wait)
			err = cluster.WaitForPods(ctx, "default", "app=picky", 1)
			cancel()
		}
		wantError(t, err, "0 are Ready, of 1", "1 not scheduled: 0/2 nodes", "picky")
		wantError(t, cluster.WaitForPods(t.Context(), "", "a b c", 1), "unable to parse")
	})

	t.Run("a failed scenario is an error with its results", func(t *testing.T) {
		out := t.TempDir()
		err := cluster.Run(t.Context(), "testdata/web.yaml", "--set", "cpu=1000", "--out", out)
		wantError(t, err, "Insufficient cpu")
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
			t.Errorf("got %v, want exit code 1", err)
		}
		if _, err := os.Stat(filepath.Join(out, "result.json")); err != nil {
			t.Error(err)
		}
	})

	t.Run("Stop removes it", func(t *testing.T) {
		if err := cluster.Stop(); err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(filepath.Dir(cluster.Kubeconfig)); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the state directory: got %v, want it gone", err)
		}
		// The port is free again only if the API server has gone.
		listener, err := net.Listen("tcp", strings.TrimPrefix(cluster.Config.Host, "https://"))
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		wantError(t, cluster.Run(t.Context(), "testdata/web.yaml"), "has stopped")
	})
}

func TestKilledTestLeavesNothing(t *testing.T) {
	testcluster.SkipIfShort(t)
	victim := exec.Command(os.Args[0])
	victim.Env, victim.Stderr = append(os.Environ(), victimVariable+"=1"), os.Stderr
	victim.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := victim.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := victim.Start(); err != nil {
		t.Fatal(err)
	}
	kubeconfig, _ := bufio.NewReader(stdout).ReadString('\n')
	dir := filepath.Dir(strings.TrimSpace(kubeconfig))
	var pids []int
	for _, name := range proc.Names(dir) {
		if component := proc.Find(dir, name); component != nil {
			pids = append(pids, component.PID)
		}
	}
	_ = victim.Process.Kill()
	_ = victim.Wait()
	if len(pids) == 0 {
		t.Fatalf("found no control plane in %q", dir)
	}

	leftovers := func() (left []string) {
		if _, err := os.Stat(dir); err == nil {
			left = append(left, dir)
		}
		for _, pid := range pids {
			if proc.UsageOf(pid).ResidentBytes > 0 {
				left = append(left, fmt.Sprint("process ", pid))
			}
		}
		return left
	}
	for deadline := time.Now().Add(2 * time.Minute); len(leftovers()) > 0; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("left behind: %v", leftovers())
		}
	}
}

func TestStartFailures(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Run("no binary", func(t *testing.T) {
		t.Setenv("PATH", t.TempDir())
		for _, named := range []string{"", filepath.Join(t.TempDir(), "scalesim")} {
			t.Setenv("SCALESIM", named)
			_, err := scalesimtest.Start(t.Context(), scalesimtest.Options{})
			wantError(t, err, "go install github.com/scalesim/scalesim/cmd/scalesim@", "$SCALESIM")
		}
	})
	t.Run("bad option", func(t *testing.T) {
		_, err := scalesimtest.Start(t.Context(), scalesimtest.Options{Profile: "warp"})
		wantError(t, err, "exit status 2", "warp")
	})
	t.Run("cancelled", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := scalesimtest.Start(ctx, scalesimtest.Options{}); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want the context's error", err)
		}
	})
}
