package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// What `up` makes when it is not told.
const (
	DefaultNodes = 10
	DefaultPods  = 100
	// podsPerDeployment keeps each ReplicaSet at a size that real services have.
	podsPerDeployment = 100
)

// UpOptions is what `up` is asked for.
type UpOptions struct {
	// Nodes and Pods are nil for what the cluster was last asked for, or else the defaults.
	Nodes, Pods *int
	Objects     []input.Object
	Rules       *state.Classifier
	Untainted   bool
	// Events is nil for what the embedded cluster has.
	Events *bool
	// Foreground makes the cluster last only until Running.Close, or this process's end.
	Foreground bool
	// Charts has rendered those among the objects.
	Charts *chart.Renderer
}

// Running is a cluster that `up` has brought to Ready.
type Running struct {
	Nodes      int
	Pods       result.Pods
	Took       time.Duration
	Kubeconfig string
	Namespace  string

	session *session
}

// Up brings a cluster to the state asked for. Whatever the outcome, what it
// started keeps running for the user to look at, unless it is in the foreground.
func Up(ctx context.Context, t Target, options UpOptions) (*Running, error) {
	secrets := new(redact.Secrets)
	if t.Config != nil {
		secrets = t.Config.Secrets
		options.Objects, options.Rules = slices.Concat(t.Config.Stages, options.Objects), cmp.Or(options.Rules, t.Config.Rules)
	}
	for _, object := range options.Objects {
		secrets.Learn(object.Object)
	}
	t.Progress = redactedProgress{t.Progress, secrets}
	s, err := t.acquire(ctx, t.ref())
	if err != nil {
		return nil, err
	}
	if options.Foreground && !s.state.Created {
		s.state.Unlock()
		return nil, outcome.BadInput("cluster %q exists, and --foreground would remove it on exit: use another --name", s.state.Name)
	}
	s.state.Transient = options.Foreground
	running, err := s.up(ctx, options, secrets)
	err = s.rootCause(err)
	switch {
	case !options.Foreground:
		s.leave(err)
	case err != nil:
		err = errors.Join(err, s.tearDown(ctx))
	}
	if err != nil {
		return nil, hideInError(secrets, err)
	}
	return running, nil
}

// leave lets the cluster outlive the command.
func (s *session) leave(err error) {
	if s.installation != nil {
		s.installation.Close()
	}
	// With no process to stop, `down` needs no state to find what was made.
	if err != nil && s.state.Created && len(s.state.Processes()) == 0 && s.state.Remove() == nil {
		return
	}
	s.state.Detach()
}

func (s *session) up(ctx context.Context, options UpOptions, secrets *redact.Secrets) (*Running, error) {
	settings, err := s.upSettings(options.Events)
	if err != nil {
		return nil, err
	}
	fromFiles := len(options.Objects) > 0 || s.Config != nil
	if s.state.Stopped && !fromFiles && options.Nodes == nil && options.Pods == nil {
		return s.resume(ctx, settings)
	}
	defaultPods := DefaultPods
	if fromFiles {
		defaultPods = 0
	}
	s.state.Pods = cmp.Or(options.Pods, s.state.Pods, &defaultPods)
	pools, err := s.upPools(options)
	if err != nil {
		return nil, err
	}
	if s.state.Embedded() {
		options.Objects = s.withoutUnserved(options.Objects)
	}
	planned := upPlan(pools, *s.state.Pods, options)
	if s.state.Embedded() {
		s.warnOfMemory(planned, settings.Profile)
	}
	ctx, stop, err := s.prepare(ctx, settings, planned, options.Foreground)
	if err != nil {
		return nil, err
	}
	defer stop()
	s.state.Stopped = false
	if err := s.state.Save(); err != nil {
		return nil, err
	}
	env := s.runnerEnv()
	if s.state.Embedded() {
		env.Namespace = metav1.NamespaceDefault
	}
	if !s.empty {
		if env.Setup, err = s.surplusSteps(ctx, env.Namespace, planned.Nodes, options.Objects); err != nil {
			return nil, err
		}
	}
	if !s.empty && s.state.Pools != nil {
		if env.Slots, err = s.freeSlots(ctx, pools); err != nil {
			return nil, err
		}
	}
	env.Setup = append(env.Setup, verb.Nodes(planned.Nodes))
	// Nodes and generated pods need none of what is still starting, so they overlap with it.
	if len(options.Objects) > 0 {
		if err := s.awaitReady(ctx); err != nil {
			return nil, err
		}
	}
	if s.state.Embedded() {
		if err := s.markPassive(ctx, planned, options.Objects); err != nil {
			return nil, err
		}
	}
	if err := s.upgradeCharts(ctx, planned, options.Charts, secrets); err != nil {
		return nil, err
	}
	var res result.Result
	stopWatching := s.watchForStrays(ctx)
	err = engine.New(env, planned).Run(ctx, &res)
	stopWatching()
	if err != nil {
		return nil, err
	}
	if err := s.awaitReady(ctx); err != nil {
		return nil, err
	}
	if _, err := s.reviewClaims(ctx); err != nil {
		return nil, err
	}
	running := &Running{Nodes: res.Nodes, Took: time.Since(s.start), Kubeconfig: s.state.Kubeconfig(), Namespace: env.Namespace, session: s}
	if len(res.Steps) > 0 {
		running.Pods = res.Steps[0].Pods
	}
	return running, nil
}

// prepare gets to a proven KWOK that suits a plan, and returns a context that a component's death ends.
func (s *session) prepare(ctx context.Context, settings controlplane.Settings, planned *scenario.Plan, transient bool) (context.Context, context.CancelFunc, error) {
	s.sweep(ctx, func(run *controlplane.Cluster) bool {
		return run.Embedded() || s.host == nil && run.Server == s.state.Server
	})
	if err := s.connect(ctx, settings); err != nil {
		return nil, nil, s.blameSettings(err)
	}
	ctx, stop := s.supervise(ctx)
	s.sweepGuests(ctx)
	if err := s.install(ctx, planned, transient); err != nil {
		stop()
		return nil, nil, s.blameSettings(err)
	}
	stopSkipping, err := s.chooseDetails(ctx, planned)
	if err != nil {
		stop()
		return nil, nil, err
	}
	ctx, stopKWOK := s.superviseKWOK(ctx)
	return ctx, func() { stopKWOK(); stopSkipping(); stop() }, nil
}

// Wait returns when ctx ends or, with its error, when a component dies.
func (r *Running) Wait(ctx context.Context) error {
	ctx, stop := r.session.supervise(ctx)
	defer stop()
	<-ctx.Done()
	return r.session.rootCause(nil)
}

// Close removes a cluster that was brought up in the foreground.
func (r *Running) Close(ctx context.Context) error { return r.session.tearDown(ctx) }

// cleanupTimeout bounds a teardown, which an interrupt does not cut short.
const cleanupTimeout = 10 * time.Minute

func (s *session) tearDown(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if s.installation != nil {
		defer s.installation.Close()
	}
	// A cluster that never answered has nothing to be removed from.
	if !s.state.Embedded() && s.host == nil && s.installation == nil && !s.answers(ctx) {
		return s.state.Remove()
	}
	return remove(ctx, s.state, s.Existing, installer.ReleaseOptions{})
}

func (s *session) answers(ctx context.Context) bool {
	if s.client == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	_, err := s.client.Version(ctx)
	return err == nil
}

// Install puts KWOK and its stages on an existing cluster, and leaves them.
func Install(ctx context.Context, t Target, nodes int) (installer.Mode, error) {
	s, err := t.acquire(ctx, t.ref())
	if err != nil {
		return "", err
	}
	if s.state.Nodes != nil {
		nodes = max(nodes, *s.state.Nodes)
	}
	s.Confirm = nil // the nodes come later, if at all
	_, stop, err := s.prepare(ctx, controlplane.Settings{}, upPlan([]plan.Pool{{Name: defaultPool, Count: nodes}}, 0, UpOptions{}), false)
	if err == nil {
		stop()
	}
	err = s.rootCause(err)
	s.leave(err)
	if err != nil {
		return "", err
	}
	return s.installation.Mode, nil
}
