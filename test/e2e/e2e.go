// Package e2e drives the built binary as a user would. The tests are in its
// subpackages, each of which shares what clusters it can.
package e2e

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	_ "github.com/scalesim/scalesim/internal/cli" // so that go test reruns these when the product changes
	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// User runs scalesim with a state directory of their own.
type User struct {
	Home string
	Env  []string
	// Patience, if set, is how long a command may take.
	Patience time.Duration
}

// NewUser returns a user whose processes are ended with the test.
func NewUser(t *testing.T) *User {
	testcluster.SkipIfShort(t)
	u := &User{Home: t.TempDir()}
	t.Cleanup(func() {
		for _, c := range (controlplane.Home{Dir: u.Home}).List() {
			if err := c.Stop(); err != nil {
				t.Error(err)
			}
		}
	})
	return u
}

// Command is a scalesim command that has been started.
type Command struct {
	*exec.Cmd
	Out, Err Buffer
	t        *testing.T
}

// Buffer can be read while a command writes to it.
type Buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// patience is far beyond what any step takes on a busy machine.
const patience = 3 * time.Minute

// Start starts a command.
func (u *User) Start(t *testing.T, stdin string, args ...string) *Command {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), max(patience, u.Patience))
	t.Cleanup(cancel)
	c := &Command{Cmd: exec.CommandContext(ctx, testcluster.Binary(t), args...), t: t}
	c.Dir, c.Stdin, c.Stdout, c.Stderr = t.TempDir(), strings.NewReader(stdin), &c.Out, &c.Err
	c.Env = append(append(os.Environ(), "SCALESIM_HOME="+u.Home, "GITHUB_STEP_SUMMARY="), u.Env...)
	if err := c.Start(); err != nil {
		t.Fatal(err)
	}
	return c
}

// Run runs a command that must end with an exit code.
func (u *User) Run(t *testing.T, code int, args ...string) *Command {
	t.Helper()
	return u.Start(t, "", args...).Exits(code)
}

// Exits waits for the command, and fails the test on any other exit code.
func (c *Command) Exits(code int) *Command {
	c.t.Helper()
	if err := c.Wait(); c.ProcessState.ExitCode() != code {
		c.t.Fatalf("scalesim %s: %v, want exit code %d\n%s", strings.Join(c.Args[1:], " "), err, code, c.Text())
	}
	return c
}

// Text is everything that the command has written.
func (c *Command) Text() string { return c.Err.String() + c.Out.String() }

// Says requires each text in the command's output.
func (c *Command) Says(texts ...string) *Command {
	c.t.Helper()
	for _, text := range texts {
		if !strings.Contains(c.Text(), text) {
			c.t.Errorf("scalesim %s does not say %q:\n%s", strings.Join(c.Args[1:], " "), text, c.Text())
		}
	}
	return c
}

// Reaches waits until the running command has written a text.
func (c *Command) Reaches(text string) *Command {
	c.t.Helper()
	Eventually(c.t, func() error {
		if !strings.Contains(c.Text(), text) {
			return fmt.Errorf("no %q in:\n%s", text, c.Text())
		}
		return nil
	})
	return c
}

// OutDir is where a run without --out writes.
func (c *Command) OutDir() string { return filepath.Join(c.Dir, "scalesim-results") }

// Result loads what a run without --out wrote.
func (c *Command) Result() *result.Result {
	c.t.Helper()
	return Must(result.Load(filepath.Join(c.OutDir(), result.FileName)))(c.t)
}

// Must turns a value and an error into the value, or the end of the test.
func Must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// Eventually waits until check has no complaint.
func Eventually(t *testing.T, check func() error) {
	t.Helper()
	if err := kube.RetryWhile(t.Context(), 2*time.Minute, func(error) bool { return true }, check); err != nil {
		t.Fatal(err)
	}
}

// Client connects to one of the user's embedded clusters.
func (u *User) Client(t *testing.T, name string) *kube.Client {
	t.Helper()
	path := strings.TrimSuffix(u.Run(t, 0, "kubeconfig", "--name", name).Out.String(), "\n")
	return Must(kube.New(Must(controlplane.LoadKubeconfig(path))(t)))(t)
}

// Processes finds every live child that the user's commands have started.
func (u *User) Processes() map[string]*proc.Process {
	processes := map[string]*proc.Process{}
	for _, c := range (controlplane.Home{Dir: u.Home}).List() {
		for _, name := range proc.Names(c.Dir) {
			if p := proc.Find(c.Dir, name); p != nil {
				processes[name] = p
			}
		}
	}
	return processes
}

// HasNoState requires an empty state directory.
func (u *User) HasNoState(t *testing.T) {
	t.Helper()
	if left, _ := filepath.Glob(filepath.Join(u.Home, "clusters", "*")); len(left) > 0 {
		t.Errorf("state is left: %v", left)
	}
}

// File writes a file for the length of the test.
func File(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Scenario writes a scenario file, given everything after its name.
func Scenario(t *testing.T, body string) string {
	t.Helper()
	return File(t, "scenario.yaml", "apiVersion: scalesim/v1\nkind: Scenario\nmetadata: {name: test}\n"+body)
}

// Container is a pod spec's containers, in flow style.
const Container = "containers: [{name: main, image: example.com/app:1}]"

// Deployment is a Deployment on one line, given its pod spec's fields.
func Deployment(name string, replicas int, podSpec string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: %q}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]q}},"+
		" template: {metadata: {labels: {app: %[1]q}}, spec: {%[3]s}}}}", name, replicas, podSpec)
}

// Job is a Job on one line, given further fields of its spec.
func Job(name, spec string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %q}, spec: {%s, template: {spec: {restartPolicy: Never, %s}}}}", name, spec, Container)
}

// Apply applies manifests as somebody other than scalesim would.
func Apply(t *testing.T, client *kube.Client, manifests string) {
	t.Helper()
	for _, object := range Must(input.Parse("test", []byte(manifests)))(t) {
		Must(client.Apply(t.Context(), object.Unstructured))(t)
	}
}

// ReadyPods lists a namespace's Ready pods, and requires their addresses to differ.
func ReadyPods(t *testing.T, client *kube.Client, namespace string) []corev1.Pod {
	t.Helper()
	var ready []corev1.Pod
	owners := map[string]string{}
	for _, pod := range Must(client.Typed.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{}))(t).Items {
		for _, condition := range pod.Status.Conditions {
			if condition.Type != corev1.PodReady || condition.Status != corev1.ConditionTrue || pod.DeletionTimestamp != nil {
				continue
			}
			if other, taken := owners[pod.Status.PodIP]; taken || pod.Status.PodIP == "" {
				t.Errorf("pod %s has address %q, as has %q", pod.Name, pod.Status.PodIP, other)
			}
			ready, owners[pod.Status.PodIP] = append(ready, pod), pod.Name
		}
	}
	return ready
}

// Nodes lists a cluster's nodes.
func Nodes(t *testing.T, client *kube.Client) []corev1.Node {
	t.Helper()
	return Must(client.Typed.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}))(t).Items
}

// Equal requires two values to be the same.
func Equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// WaitInParallel lets more tests run at once than there are cores, unless
// -parallel says otherwise: most of these spend their time waiting.
func WaitInParallel() {
	flag.Parse()
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == "test.parallel" })
	if !given {
		_ = flag.Set("test.parallel", strconv.Itoa(max(5, runtime.GOMAXPROCS(0)))) // the flag exists in every test binary
	}
}
