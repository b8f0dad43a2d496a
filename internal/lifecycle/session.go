// Package lifecycle is the life of one command on one cluster: find or start the
// cluster, install KWOK, hand a plan to the engine, and clean up.
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/version"
)

// DefaultName is the cluster that commands mean when none is named.
const DefaultName = "default"

// Target is the cluster that a command is about, and how KWOK is to run there.
type Target struct {
	Home controlplane.Home
	// Name is empty if the user gave none.
	Name string
	// Existing is set only if the user named a cluster of their own.
	Existing *controlplane.Existing
	// Flags is how the user named it, for the commands that are suggested next.
	Flags string

	// Profile and KubernetesVersion are empty if the user gave none.
	KubernetesVersion    string
	Profile              string
	Controller           installer.Mode
	Shards               int
	KWOKManifest, Stages []input.Object

	Progress engine.Progress
	// Confirm is asked before fake nodes put real workloads at risk. With nil, the command goes on.
	Confirm func(context.Context) error
}

func (t Target) ref() controlplane.Ref {
	ref := controlplane.Ref{Name: cmp.Or(t.Name, DefaultName)}
	if t.Existing != nil {
		ref.Server = t.Existing.Server
	}
	return ref
}

// Command writes a scalesim command line for this cluster.
func (t Target) Command(command string) string {
	if t.Name != "" && t.Name != DefaultName {
		command += " --name " + t.Name
	}
	return strings.TrimSpace("scalesim " + command + " " + t.Flags)
}

// ownerOf depends on the name alone, so that `down` finds its objects from any machine.
func ownerOf(ref controlplane.Ref) string {
	switch {
	case strings.HasPrefix(ref.Name, engine.RunPrefix):
		return ref.Name
	case ref.Embedded():
		return "embedded-" + ref.Name
	}
	return "up-" + ref.Name
}

// session is a locked cluster state on its way to having a working KWOK.
type session struct {
	Target
	start time.Time
	state *controlplane.Cluster
	// host is the embedded cluster, left by `up`, that a run is a guest of.
	host *controlplane.Cluster
	// onUpNodes lets a scenario without nodes use those that `up` made.
	onUpNodes bool
	// empty says that the control plane was started on no data.
	empty        bool
	client       *kube.Client
	installation *installer.Installation
}

func (t Target) acquire(ctx context.Context, ref controlplane.Ref) (*session, error) {
	start := time.Now()
	state, err := t.Home.Acquire(ctx, ref, func() {
		t.Progress.Phase(fmt.Sprintf("waiting for another scalesim command that is using cluster %q", ref.Name))
	})
	if err != nil {
		return nil, err
	}
	state.Owner = cmp.Or(state.Owner, ownerOf(ref))
	return &session{Target: t, start: start, state: state}, nil
}

// supervise ends a context as soon as a local component dies.
func (s *session) supervise(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := s.state.Supervise(ctx)
	if s.host == nil {
		return ctx, stop
	}
	ctx, stopHost := s.host.Supervise(ctx)
	return ctx, func() { stopHost(); stop() }
}

// connect starts the embedded control plane if it is not running as asked, or
// stores the way to an existing one.
func (s *session) connect(ctx context.Context, settings controlplane.Settings) error {
	s.state.Adopt()
	for _, p := range s.state.Processes() {
		if p.Frozen() {
			s.Progress.Phase("resuming " + p.Name + ", which was frozen")
			_ = syscall.Kill(p.PID, syscall.SIGCONT) // fails only if it has died, which is noticed
		}
	}
	var err error
	if !s.state.Embedded() {
		err = s.state.Connect(s.Existing)
	} else if s.state.Created || !s.state.ControlPlaneRunning() ||
		settings.Profile != s.state.Settings.Profile || settings.Events != s.state.Settings.Events {
		err = s.startControlPlane(ctx, settings)
	}
	if err != nil {
		return err
	}
	s.client, err = clientOf(s.state)
	return err
}

func clientOf(state *controlplane.Cluster) (*kube.Client, error) {
	config, err := state.Config()
	if err != nil {
		return nil, err
	}
	return kube.New(config)
}

func (s *session) startControlPlane(ctx context.Context, settings controlplane.Settings) error {
	began := time.Now()
	s.empty = s.state.Created
	if !s.empty {
		s.Progress.Phase("restarting the control plane on the cluster's data")
	}
	s.state.Settings = settings
	err := s.state.StartControlPlane(ctx)
	// Without fsync, a power cut can leave data that etcd cannot open.
	if exit, died := errors.AsType[*proc.ExitError](err); died && exit.Name == controlplane.Etcd && !s.empty && !diskIsFull(s.state.Dir) {
		aside, moveErr := s.state.SetAsideData()
		if moveErr != nil {
			return errors.Join(err, moveErr)
		}
		s.Progress.Warn("etcd could not open its data, so the cluster starts empty; the data is now in " + aside)
		s.empty, err = true, s.state.StartControlPlane(ctx)
	}
	if err == nil {
		release := version.Kubernetes()
		if settings.Emulates() {
			release = settings.Release() + ", emulated by " + release + ","
		}
		s.Progress.Phase(fmt.Sprintf("Kubernetes %s is up, %s profile (%s)", release, settings.Profile, since(began)))
	}
	return err
}

func since(t time.Time) string { return metric.Seconds.Format(time.Since(t).Seconds()) }

// installTimeout is the one deadline for applying KWOK and proving that it works.
const installTimeout = 10 * time.Minute

func (s *session) install(ctx context.Context, plan *scenario.Plan, transient bool) (err error) {
	began := time.Now()
	options := installer.Options{
		Owner: s.state.Owner, Transient: transient && !s.state.Embedded(), Dedicated: s.state.Embedded(),
		Mode: s.Controller, Shards: s.Shards, Nodes: planNodes(plan), KWOKManifest: s.KWOKManifest, Stages: s.Stages,
		Local: controllers{s.state}, Progress: s.Progress.Phase, Warn: s.Progress.Warn,
	}
	if plane := s.controlPlane(); plane != nil {
		options.LeaseSeconds, options.Events = plane.Settings.LeaseSeconds(), plane.Settings.Events
	} else {
		options.Planned, options.Confirm = sampleNodes(s.fleet(), plan), s.Confirm
	}
	for _, stage := range plan.Stages {
		options.OwnStages = append(options.OwnStages, stage.GetName())
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, installTimeout, fmt.Errorf("not finished after %s; --timeout sets another limit", installTimeout))
		defer cancel()
	}
	s.installation, err = installer.Install(ctx, s.client, options)
	if errors.Is(err, installer.ErrInvalid) {
		return &outcome.InputError{Err: err}
	} else if err == nil {
		s.Progress.Phase(fmt.Sprintf("KWOK and its stages passed the canary, controller %s (%s)", s.installation.Mode, since(began)))
	}
	return err
}

// awaitReady waits for the rest of an embedded control plane's start-up.
func (s *session) awaitReady(ctx context.Context) error {
	if !s.state.Embedded() {
		return nil
	}
	return s.state.AwaitReady(ctx)
}

// controlPlane is the state of the embedded cluster in use, or nil.
func (s *session) controlPlane() *controlplane.Cluster {
	if s.state.Embedded() {
		return s.state
	}
	return s.host
}

func (s *session) fleet() fleet.Fleet {
	f := fleet.Fleet{Owner: s.state.Owner, Tainted: s.controlPlane() == nil}
	if !s.state.Embedded() {
		f.Prefix = "scalesim-" + s.state.Name + "-"
	}
	if s.installation != nil {
		f.KubeletVersion = s.installation.ServerVersion
	}
	return f
}

func (s *session) runnerEnv() engine.Env {
	own, plane := s.state.Embedded(), s.controlPlane()
	env := engine.Env{
		Client:    s.client,
		Fleet:     s.fleet(),
		Slots:     s.installation,
		Overhead:  corev1.ResourceList{},
		Namespace: "scalesim-" + s.state.Name,
		Empty:     s.empty, Alone: s.empty, Confined: !own, Real: plane == nil,
		StockKWOK:  s.installation.Mode != installer.Local,
		Kubeconfig: s.state.Kubeconfig(), Dir: s.state.Dir,
		Components: func() []*proc.Process {
			if s.host != nil {
				return append(s.host.Processes(), s.state.Processes()...)
			}
			return s.state.Processes()
		},
		KWOKLogs: s.kwokLogs, OtherUser: s.otherUser, Start: s.start, Progress: s.Progress,
	}
	if plane != nil {
		env.NodeGracePeriod = plane.Settings.GracePeriod()
	}
	for _, daemons := range s.installation.DaemonSets {
		requests := corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(1, resource.DecimalSI)}
		maps.Copy(requests, daemons.Requests)
		env.Overhead = quota.Add(env.Overhead, requests)
	}
	return env
}

// rootCause prefers a component's death to whatever followed from it, and
// never lets a command pass after one.
func (s *session) rootCause(err error) error {
	if errors.Is(err, outcome.ErrInterrupted) {
		return err
	}
	for _, state := range []*controlplane.Cluster{s.state, s.host} {
		if state != nil && state.Died() != nil {
			err = state.Died()
		}
	}
	switch {
	case err != nil && diskIsFull(s.state.Dir):
		return fmt.Errorf("the disk that holds %s is full: free some space or move SCALESIM_HOME\n%s", s.Home.Dir, err.Error())
	case kube.OutOfSpace(err):
		return fmt.Errorf("etcd has reached its quota or filled its disk, and refuses writes: %s", err.Error())
	}
	return err
}

// diskIsFull is asked directly, because a full disk also keeps components from
// logging why they died.
func diskIsFull(dir string) bool {
	var fs syscall.Statfs_t
	// etcd reserves its log 64 MB at a time, and gives up when it cannot.
	return syscall.Statfs(dir, &fs) == nil && fs.Blocks > 0 && fs.Bavail*uint64(fs.Bsize) < 64<<20
}

// sweep removes what killed runs left: their state here and, if this command is
// about the same cluster, their objects there.
func (t Target) sweep(ctx context.Context, server string) {
	for _, abandoned := range t.Home.Abandoned(ctx) {
		if !abandoned.Embedded() && abandoned.Server != server {
			abandoned.Unlock()
			continue
		}
		t.Progress.Phase("removing what " + abandoned.Name + " left behind")
		if err := remove(ctx, abandoned, t.Existing, nil); err != nil {
			t.Progress.Warn(fmt.Sprintf("could not remove what %s left: %v", abandoned.Name, err))
		}
	}
}

// remove deletes what a state's owner made, and then the state. It stays if that fails.
func remove(ctx context.Context, state *controlplane.Cluster, existing *controlplane.Existing, progress func(string)) error {
	if !state.Embedded() {
		client, err := existing.Client()
		if err == nil {
			err = installer.Release(ctx, client, installer.ReleaseOptions{
				Owner: state.Owner, Dead: true, Local: controllers{state}, Progress: progress,
			})
		}
		if err != nil {
			state.Unlock()
			return err
		}
	}
	return state.Remove()
}
