// Package lifecycle is the life of one command on one cluster: find or start the
// cluster, install KWOK, hand a plan to the engine, and clean up.
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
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
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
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
	// Config is the scenario of `up --config`, with no steps.
	Config *scenario.Plan

	Progress engine.Progress
	// Confirm is asked before fake nodes put real workloads at risk. With nil, the command goes on.
	Confirm func(context.Context) error

	comparedNeeds []processNeed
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
	case strings.HasPrefix(ref.Name, cluster.RunPrefix):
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
		return nil, t.explainDamage(err)
	}
	state.Owner = cmp.Or(state.Owner, ownerOf(ref))
	return &session{Target: t, start: start, state: state}, nil
}

// explainDamage says what to do about a record that cannot be read.
func (t Target) explainDamage(err error) error {
	if !errors.Is(err, controlplane.ErrDamaged) {
		return err
	}
	return fmt.Errorf("%w\nnothing was changed: restore the file, or discard all that scalesim keeps of the cluster with `%s`", err, t.Command("down"))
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
func (s *session) connect(ctx context.Context, settings controlplane.Settings) (err error) {
	switch running := s.state.Settings; {
	case !s.state.Embedded():
		s.adopt()
		err = s.state.Connect(s.Existing)
	case !s.state.ControlPlaneRunning(), s.state.Outdated(), !sameJSON(settings, running):
		err = s.startControlPlane(ctx, settings)
	default:
		s.adopt()
	}
	if err != nil {
		return err
	}
	s.client, err = clientOf(s.state)
	return err
}

// adopt supervises the processes that an earlier command left, and resumes those that are frozen.
func (s *session) adopt() {
	s.state.Adopt()
	for _, p := range s.state.Processes() {
		if p.Frozen() {
			s.Progress.Phase("resuming " + p.Name + ", which was frozen")
			_ = syscall.Kill(p.PID, syscall.SIGCONT) // fails only if it has died, which is noticed
		}
	}
}

func clientOf(state *controlplane.Cluster) (*kube.Client, error) {
	config, err := state.Config()
	if err != nil {
		return nil, err
	}
	return kube.New(config)
}

func (s *session) startControlPlane(ctx context.Context, settings controlplane.Settings) error {
	if _, err := controlplane.EtcdQuota(); err != nil {
		return &outcome.InputError{Err: err}
	}
	began := time.Now()
	s.empty = s.state.Created
	if !s.empty {
		s.Progress.Phase("restarting the control plane on the cluster's data")
	}
	s.state.Settings = settings
	if err := s.state.StartControlPlane(ctx); err != nil {
		if s.empty || ctx.Err() != nil {
			return err
		}
		// What still runs would wait for the rest for ever.
		return errors.Join(err, s.state.Stop(), fmt.Errorf("the cluster's data stays in %s: `%s` tries again, and `%s` discards it",
			filepath.Join(s.state.Dir, controlplane.EtcdData), s.Command("up"), s.Command("down")))
	}
	release := version.Kubernetes()
	if settings.Emulates() {
		release = settings.Release() + ", emulated by " + release + ","
	}
	s.Progress.Phase(fmt.Sprintf("Kubernetes %s is up, %s profile (%s)", release, settings.Profile, since(began)))
	return nil
}

func since(t time.Time) string { return metric.Seconds.Format(time.Since(t).Seconds()) }

// installTimeout is the one deadline for applying KWOK and proving that it works.
const installTimeout = 10 * time.Minute

func (s *session) install(ctx context.Context, plan *scenario.Plan, transient bool) (err error) {
	began := time.Now()
	options := installer.Options{
		Owner: s.state.Owner, Transient: transient && !s.state.Embedded(), Dedicated: s.state.Embedded(), KeepFiles: s.state.Stopped,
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
	return s.blameSettings(s.state.AwaitReady(ctx))
}

// blameSettings adds, to a failure of the start-up, the scenario's settings that can have caused it.
func (s *session) blameSettings(err error) error {
	_, late := errors.AsType[*outcome.Deadline](err)
	_, invalid := errors.AsType[*outcome.InputError](err)
	if err == nil || !s.state.Embedded() || late || invalid || errors.Is(err, outcome.ErrInterrupted) {
		return err
	}
	if died := s.state.Died(); died != nil && !errors.Is(err, died) {
		err = died
	}
	if suspects := s.state.Settings.Suspects(err.Error()); len(suspects) > 0 {
		return fmt.Errorf("%w\nthe likely cause is the scenario's %s", err, text.Or(suspects))
	}
	return err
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
		Env: cluster.Env{
			Client:    s.client,
			Fleet:     s.fleet(),
			Slots:     s.installation,
			Namespace: "scalesim-" + s.state.Name,
			Empty:     s.empty, Alone: s.empty, Confined: !own, Real: plane == nil,
			StockKWOK:  s.installation.Mode != installer.Local,
			Kubeconfig: s.state.Kubeconfig(), Dir: s.state.Dir, OtherUser: s.otherUser,
		},
		Overhead: corev1.ResourceList{},
		Components: func() (all []*proc.Process) {
			for _, state := range s.states() {
				all = append(all, state.Processes()...)
			}
			return all
		},
		KWOKLogs: s.kwokLogs, Start: s.start, Progress: s.Progress,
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
		if state != nil && state.Died() != nil && !errors.Is(err, state.Died()) {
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

// states are those whose processes the session relies on: its host's, if it has one, and its own.
func (s *session) states() []*controlplane.Cluster {
	if s.host == nil {
		return []*controlplane.Cluster{s.state}
	}
	return []*controlplane.Cluster{s.host, s.state}
}
