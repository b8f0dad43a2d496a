package main

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/net"
	"github.com/shirou/gopsutil/v4/process"
)

// command makes a child in a process group of its own. The terminal's Ctrl-C
// reaches it only through ctx, so a second one cannot cut a cleanup short.
func command(ctx context.Context, env []string, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	cmd.WaitDelay = time.Minute
	return cmd
}

// environment is the caller's without whatever could steer a contender to
// another cluster, another configuration or a proxy.
func environment(extra ...string) []string {
	return append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasSuffix(name, "_PROXY") || strings.HasPrefix(name, "KUBE") ||
			strings.HasPrefix(name, "KWOK_") || strings.HasPrefix(name, "ETCD_")
	}), extra...)
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", commandError(cmd, err, stderr.String())
	}
	return strings.TrimSpace(string(stdout)), nil
}

func commandError(cmd *exec.Cmd, err error, printed string) error {
	return fmt.Errorf("%s: %w%s", cmd, err, tail(printed))
}

// tail is the last lines of text, indented to follow an error.
func tail(text string) string {
	text = strings.TrimSpace(text)
	if text == "" {
		return ""
	}
	lines := strings.Split(text, "\n")
	return "\n  " + strings.Join(lines[max(0, len(lines)-15):], "\n  ")
}

// usage is what a process has cost since it started.
type usage struct {
	CPUSeconds    float64
	PeakBytes     uint64
	ResidentBytes uint64
}

// drive runs a driver to its end. Its peak is sampled, because the one in its
// rusage is on Linux never below this process's own.
func drive(cmd *exec.Cmd) (usage, error) {
	var printed strings.Builder
	cmd.Stdout, cmd.Stderr = &printed, &printed
	if err := cmd.Start(); err != nil {
		return usage{}, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	sample := time.NewTicker(50 * time.Millisecond)
	defer sample.Stop()
	var used usage
	for {
		select {
		case <-sample.C:
			if now, err := usageOf(cmd.Process.Pid); err == nil {
				used.PeakBytes = max(used.PeakBytes, now.PeakBytes)
			}
		case err := <-done:
			if err != nil {
				return usage{}, commandError(cmd, err, printed.String())
			}
			used.CPUSeconds = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
			return used, nil
		}
	}
}

// usageOf fails for a process that has ended, reaped or not.
func usageOf(pid int) (usage, error) {
	p := process.Process{Pid: int32(pid)}
	times, err := p.Times()
	if err != nil {
		return usage{}, err
	}
	memory, err := p.MemoryInfo()
	if err != nil {
		return usage{}, err
	}
	if memory.RSS == 0 {
		return usage{}, os.ErrProcessDone
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // Linux only
	return usage{
		CPUSeconds:    times.User + times.System,
		PeakBytes:     max(memory.RSS, procBytes(string(status), "VmHWM")),
		ResidentBytes: memory.RSS,
	}, nil
}

// repeatedBytes is how much a sum of the components' resident sizes counts more
// than once, because they share it. It is zero on anything but Linux.
func repeatedBytes(components []component) (sum uint64) {
	for _, c := range components {
		rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", c.pid)) // Linux only
		sum += procBytes(string(rollup), "Rss") - procBytes(string(rollup), "Pss")
	}
	return sum
}

// procBytes reads a field in kB from the text of a /proc file, or gives zero.
func procBytes(text, field string) uint64 {
	_, value, _ := strings.Cut(text, "\n"+field+":")
	var kibibytes uint64
	if _, err := fmt.Sscanf(value, "%d kB", &kibibytes); err != nil {
		return 0
	}
	return kibibytes << 10
}

// component is a process that a driver left running.
type component struct {
	name string
	pid  int
	log  string
}

// readComponents reads the pid files of stateDir/pidDir. Both contenders keep
// the logs in stateDir/logs.
func readComponents(stateDir, pidDir string) []component {
	entries, _ := os.ReadDir(filepath.Join(stateDir, pidDir)) // no directory, no components
	var components []component
	for _, entry := range entries {
		name, isPID := strings.CutSuffix(entry.Name(), ".pid")
		if !isPID {
			continue
		}
		text, _ := os.ReadFile(filepath.Join(stateDir, pidDir, entry.Name())) // fails below
		if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && pid > 1 {
			components = append(components, component{name, pid, filepath.Join(stateDir, "logs", name+".log")})
		}
	}
	return components
}

// usageByComponent fails if a component has died. KWOK has one name in it,
// whatever a contender calls it and however many processes it is.
func usageByComponent(components []component) (map[string]usage, error) {
	byName := map[string]usage{}
	for _, c := range components {
		used, err := usageOf(c.pid)
		if err != nil {
			log, _ := os.ReadFile(c.log) // no log, no tail
			return nil, fmt.Errorf("%s (process %d) has ended%s", c.name, c.pid, tail(string(log)))
		}
		name := c.name
		if strings.HasPrefix(name, "kwok") {
			name = "kwok"
		}
		sum := byName[name]
		byName[name] = usage{sum.CPUSeconds + used.CPUSeconds, sum.PeakBytes + used.PeakBytes, sum.ResidentBytes + used.ResidentBytes}
	}
	return byName, nil
}

// supervise returns a context that ends, with the reason, when a component dies.
func supervise(ctx context.Context, components []component) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for pause(ctx, time.Second) == nil {
			if _, err := usageByComponent(components); err != nil {
				cancel(err)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// explain prefers the reason that ctx ended to the error that followed from it.
func explain(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

func checkLoopback(ctx context.Context, components []component) error {
	for _, c := range components {
		sockets, err := net.ConnectionsPidWithContext(ctx, "tcp", int32(c.pid))
		if err != nil {
			return fmt.Errorf("list the sockets of %s: %w", c.name, err)
		}
		for _, socket := range sockets {
			if address, _ := netip.ParseAddr(socket.Laddr.IP); socket.Status == "LISTEN" && !address.IsLoopback() {
				return fmt.Errorf("%s listens on %s port %d, which is not loopback", c.name, socket.Laddr.IP, socket.Laddr.Port)
			}
		}
	}
	return nil
}
