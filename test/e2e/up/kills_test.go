package up

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/test/e2e"
)

var (
	killMoments = flag.Int("kill-moments", 1, "how often TestKillsLoseNothing kills each component")
	killSeed    = flag.Uint64("kill-seed", 1, "the seed of TestKillsLoseNothing's moments")
)

// theCommand is `up` itself, whose children die with it.
const theCommand = "scalesim"

// killedCluster is written to during every `up`, and knows which writes were acknowledged.
type killedCluster struct {
	t            *testing.T
	user         *e2e.User
	acknowledged []string
	checked      int
}

func (k *killedCluster) state() (*controlplane.Cluster, error) {
	return controlplane.Home{Dir: k.user.Home}.Open(controlplane.Ref{Name: "default"})
}

// connect takes the current credentials, which each start renews.
func (k *killedCluster) connect() *kube.Client {
	state, err := k.state()
	if err != nil || state.ProcessOf(controlplane.APIServer) == nil {
		return nil
	}
	config, err := state.Config()
	if err != nil {
		return nil
	}
	client, _ := kube.New(config)
	return client
}

func (k *killedCluster) write(ctx context.Context) {
	var client *kube.Client
	for kube.Sleep(ctx, 25*time.Millisecond) == nil {
		if client == nil {
			client = k.connect()
			continue
		}
		made, err := client.Typed.CoreV1().ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "note-"}}, metav1.CreateOptions{})
		if err != nil {
			client = nil
		} else {
			k.acknowledged = append(k.acknowledged, made.Name)
		}
	}
}

// up runs the command, and kills the victim, if there is one, after a delay or as soon after that as it runs.
func (k *killedCluster) up(victim string, delay time.Duration, flags ...string) *e2e.Command {
	writing, stop := context.WithCancel(k.t.Context())
	written, ended := make(chan struct{}), make(chan struct{})
	go func() { defer close(written); k.write(writing) }()
	defer func() { stop(); <-written }()
	command := k.user.Start(k.t, "", append([]string{"up", "--nodes", "1"}, flags...)...)
	go func() { defer close(ended); _ = command.Wait() }()
	for last := false; victim != "" && !last; delay = 5 * time.Millisecond {
		select {
		case <-time.After(delay):
		case <-ended:
			last = true
		}
		if victim == theCommand {
			_ = command.Process.Kill() // it may have ended
			break
		}
		if p := proc.Find(filepath.Join(k.user.Home, "clusters", "default"), victim); p != nil {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // the command may have just stopped it
			<-p.Done()
			break
		}
	}
	<-ended
	return command
}

// recovers requires one `up` to bring back every acknowledged object, and returns how long it took.
func (k *killedCluster) recovers(profile string) time.Duration {
	k.t.Helper()
	began := time.Now()
	if command := k.up("", 0, "--pods", "2", "--profile", profile); !command.ProcessState.Success() {
		k.t.Fatalf("up does not recover: %s\n%s", command.ProcessState, command.Text())
	}
	took := time.Since(began)
	stored := e2e.Must(k.connect().Typed.CoreV1().ConfigMaps("default").List(k.t.Context(), metav1.ListOptions{}))(k.t).Items
	for _, name := range k.acknowledged {
		if !slices.ContainsFunc(stored, func(object corev1.ConfigMap) bool { return object.Name == name }) {
			k.t.Fatalf("ConfigMap %s was acknowledged and is lost", name)
		}
	}
	return took
}

// Most kills are followed not by a recovery but by the next kill, which is both harder and cheaper.
func TestKillsLoseNothing(t *testing.T) {
	t.Parallel()
	k, random := &killedCluster{t: t, user: e2e.NewUser(t)}, rand.New(rand.NewPCG(*killSeed, 0))
	victims := append([]string{controlplane.Host, controlplane.KWOK, theCommand}, controlplane.ControlPlane...)
	// The two lengths share no factor, so each victim meets each phase.
	phases := []string{"restart", "up", "restart", "start", "restart", "restart", "restart", "restart", "start", "restart"}
	startTakes, kills := k.recovers(controlplane.Fast), map[string]int{}
	for i := range *killMoments * len(victims) {
		victim, phase, profile := victims[i%len(victims)], phases[i%len(phases)], []string{controlplane.Fast, controlplane.Stock}[random.IntN(2)]
		if victim == controlplane.Host {
			profile = controlplane.Turbo
		}
		flags, span := []string{"--profile", profile, "--pods", "2"}, startTakes
		switch phase {
		case "start":
			startTakes = (startTakes + min(k.recovers(profile), 2*startTakes)) / 2
			k.user.Run(t, 0, "down")
			k.checked, k.acknowledged = k.checked+len(k.acknowledged), nil
		case "restart":
			state, err := k.state()
			flags = append(flags, fmt.Sprintf("--events=%t", err == nil && !state.Settings.Events))
		case "up":
			k.recovers(profile)
			flags, span = append(flags, "--pods", "20"), startTakes/5
		}
		delay := time.Duration(random.Float64() * float64(span))
		command := k.up(victim, delay, flags...)
		t.Logf("%d: killed %s %s into a %s (%s): %s", i, victim, delay.Round(time.Millisecond), phase, profile, command.ProcessState)
		if code := command.ProcessState.ExitCode(); strings.Contains(command.Text(), "damaged") || code != 0 && code != 3 && victim != theCommand {
			t.Fatal(command.Text())
		}
		kills[phase]++
	}
	k.recovers(controlplane.Fast)
	t.Logf("kills by phase: %v; acknowledged objects: %d", kills, k.checked+len(k.acknowledged))
	if k.checked+len(k.acknowledged) == 0 {
		t.Error("no write was acknowledged")
	}
}
