package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/clock"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/report"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/result/recording"
	"github.com/scalesim/scalesim/internal/version"
)

// RunOptions is how one run of a scenario is to be made and kept.
type RunOptions struct {
	// OutDir exists, and holds no earlier result.
	OutDir       string
	Keep, Record bool
	// Sweep names the parameter that varies between runs, if one does.
	Sweep string
	// Versus names those that differ between two sides.
	Versus []string
	// Unfinished, if set, is why a run that passes is stored as interrupted: the caller has more to judge, and stores it again.
	Unfinished string
	// Pause, if set, is called once a failed run's results are written. Cleanup waits for it.
	Pause func(*result.Result, Paused)

	turns *turns
}

// CheckRun refuses a scenario that cannot work on the target, before anything starts.
func CheckRun(t Target, planned *scenario.Plan, keep bool) error {
	return t.checkRun(planned, keep, undertest.CheckProgram)
}

// Validate refuses what CheckRun would for a cluster of the run's own. A command that is
// missing is only a warning, because scenarios are also validated before the build.
func Validate(planned *scenario.Plan, profile string) (warnings []string, err error) {
	err = Target{Profile: profile}.checkRun(planned, false, func(process scenario.Process) error {
		err := undertest.CheckProgram(process)
		if err == nil || process.AsShipped {
			return err
		}
		warnings = append(warnings, fmt.Sprintf("run would refuse %v", err))
		return nil
	})
	return warnings, err
}

func (t Target) checkRun(planned *scenario.Plan, keep bool, checkProgram func(scenario.Process) error) error {
	problems := []error{undertest.CheckManifests(planned.Processes, t.Existing == nil)}
	for _, process := range planned.Processes {
		problems = append(problems, checkProgram(process))
	}
	if nodes := planNodes(planned); nodes > installer.MaxNodes {
		problems = append(problems, fmt.Errorf("the scenario has %s, and there are addresses for %s", text.Plural(nodes, "node"), text.Number(installer.MaxNodes)))
	}
	host, err := t.host(keep)
	if errors.Is(err, controlplane.ErrDamaged) {
		return t.explainDamage(err)
	}
	problems = append(problems, err, t.checkSettings(planned.Cluster, host), t.checkComponents(planned), t.checkProfile(planned, host), t.checkDegradations(planned), checkScheduler(planned), t.checkClock(planned, host, keep))
	if t.Existing != nil || host != nil {
		if c := planned.Cluster; len(c.FeatureGates)+len(c.APIGroups)+len(c.Flags)+len(c.Scheduler) > 0 && !configures(host, c) {
			problems = append(problems, errors.New("the scenario configures the control plane, so it needs a cluster of its own: leave out --name, --kubeconfig and --context, or set the embedded one up with `scalesim up --config`"))
		}
	}
	plan.Walk(planned.Steps, func(step plan.Step) {
		for _, limit := range step.Limits {
			if entry, _ := metric.Lookup(limit.Metric); t.Existing != nil && entry.Needs&metric.Requests != 0 {
				problems = append(problems, fmt.Errorf("step %s limits %s, but only the embedded cluster counts requests", step.Name, limit.Metric))
			} else if t.Existing != nil && entry.Needs&metric.ControlPlane != 0 {
				problems = append(problems, fmt.Errorf("step %s limits %s, but only the embedded cluster tells its own latencies", step.Name, limit.Metric))
			}
		}
	})
	if err := errors.Join(problems...); err != nil {
		return &outcome.InputError{Err: hideInError(planned.Secrets, err)}
	}
	return nil
}

// host opens the embedded cluster that --name picks for a run, if it picks one.
func (t Target) host(keep bool) (*controlplane.Cluster, error) {
	if t.Name == "" || t.Existing != nil {
		return nil, nil
	}
	host, err := t.Home.Open(t.ref())
	switch {
	case !errors.Is(err, controlplane.ErrNotFound):
		return host, err
	case keep: // the name is for the cluster that the run will leave
		return nil, nil
	}
	return nil, fmt.Errorf("there is no cluster %q to run on: start it with `%s`, or leave out --name", t.Name, t.Command("up"))
}

// runOnce is one of Run's turns.
func runOnce(ctx context.Context, t Target, planned *scenario.Plan, options RunOptions) (*result.Result, error) {
	t.Progress = redactedProgress{t.Progress, planned.Secrets}
	res := &result.Result{
		SchemaVersion: result.SchemaVersion, Scenario: planned.Name, Started: time.Now().UTC(), Params: planned.Params,
		Sweep: options.Sweep, Versus: options.Versus, Seed: planned.Seed, TimeScale: planned.TimeScale, SkipsIdleTime: planned.SkipsIdleTime, Steps: []result.Step{},
		Environment: result.Environment{Scalesim: version.Scalesim(), Cluster: "embedded", Profile: t.settingsFor(planned).Profile, Machine: machine()},
	}
	if t.Existing != nil {
		res.Environment.Cluster, res.Environment.Profile = "existing", "existing"
	}
	for _, text := range planned.Warnings {
		res.Warnings = append(res.Warnings, text)
		t.Progress.Warn(text)
	}
	began, saved := time.Now(), &savedTimeline{}
	write := func(err error) error {
		if err = options.turns.conclude(res, err); options.turns.goOn(err) {
			return saved.end(res, nil)
		}
		res.Verdict, res.Reason, res.Seconds = outcome.VerdictOf(err), "", metric.InSeconds(time.Since(began))
		if err != nil {
			res.Reason = err.Error()
		} else if options.Unfinished != "" {
			res.Verdict, res.Reason = result.Interrupted, options.Unfinished
		}
		hideInResult(planned.Secrets, res)
		if writeErr := errors.Join(saved.end(res, err), report.WriteAll(options.OutDir, res)); writeErr != nil {
			// A verdict that cannot be stored is the environment's failure, whatever it was.
			res.Verdict, res.Reason = result.Error, strings.TrimSpace(writeErr.Error()+"\n"+res.Reason)
			return errors.New(res.Reason)
		}
		return hideInError(planned.Secrets, err)
	}
	if options.Record {
		if err := saved.create(options.OutDir, planned.Secrets); err != nil {
			return res, write(err)
		}
	}
	s, err := t.acquireForRun(ctx, options.Keep, runName(planned.ChartNamespace))
	if err != nil {
		return res, write(err)
	}
	engine, err := s.run(ctx, planned, options, res, saved)
	err = s.rootCause(err)
	s.saveEvidence(ctx, options.OutDir, planned, err)
	res.Files = evidenceIn(options.OutDir)
	// Written before the cleanup, which can be slow and can be cut short.
	err = write(err)
	s.pauseAfter(err, res, options.Pause)
	if cleanupErr := s.finishRun(ctx, engine, options.Keep && !options.turns.goOn(err)); cleanupErr != nil {
		cleanupErr = fmt.Errorf("cleanup is incomplete; `%s` tries again: %w", s.Command("down"), cleanupErr)
		if err == nil {
			return res, write(cleanupErr)
		}
		t.Progress.Warn(cleanupErr.Error())
	}
	return res, err
}

func (t Target) acquireForRun(ctx context.Context, keep bool, name string) (*session, error) {
	host, err := t.host(keep)
	if err != nil {
		return nil, err
	}
	if host != nil {
		if !host.ControlPlaneRunning() {
			return nil, fmt.Errorf("cluster %q is not running: `%s` restarts it", t.Name, t.Command("up"))
		}
		if host.Outdated() {
			return nil, t.errOutdated()
		}
		if t.Existing, err = controlplane.LoadExisting(host.Kubeconfig(), ""); err != nil {
			return nil, err
		}
		host.Adopt()
	}
	hostName := t.Name
	if t.Name == "" || t.Existing != nil {
		t.Name = name
	}
	s, err := t.acquire(ctx, t.ref())
	if err != nil {
		return nil, err
	}
	// A run may remove its own cluster, so it never takes over another command's.
	if s.state.Embedded() && !s.state.Created {
		s.state.Unlock()
		return nil, fmt.Errorf("another command has just made cluster %q: run again to use it", t.Name)
	}
	s.host, s.state.Transient, s.onUpNodes = host, true, hostName != "" && t.Existing != nil
	if host != nil {
		s.state.Host = host.Name
		s.Name = hostName // whose `down` removes what the run leaves
	}
	return s, nil
}

// stockGracePeriod is Kubernetes' own, for scenarios that take nodes down.
const stockGracePeriod = 50 * time.Second

func (s *session) run(ctx context.Context, planned *scenario.Plan, options RunOptions, res *result.Result, saved *savedTimeline) (*engine.Runner, error) {
	if planned.Nodes == nil && !s.onUpNodes {
		withNodes := *planned
		withNodes.Nodes = []plan.Pool{{Name: "node", Count: DefaultNodes}}
		planned = &withNodes
	}
	settings := s.settingsFor(planned)
	s.sayProfile(planned)
	if s.host != nil {
		s.warnOfMemory(planned, s.host.Settings.Profile)
	} else if s.state.Embedded() {
		s.warnOfMemory(planned, settings.Profile)
	}
	if c := planned.Cluster; !s.state.Embedded() && (c.NodeGracePeriod != 0 || c.DefaultToleration != nil) && !hasTimings(s.host, c) {
		text := "nodeGracePeriod and defaultToleration need a cluster of the run's own; this cluster's settings hold"
		res.Warnings = append(res.Warnings, text)
		s.Progress.Warn(text)
	}
	var shared *clock.Clock
	if planned.SkipsIdleTime {
		var err error
		if shared, err = s.state.CreateClock(); err != nil {
			return nil, err
		}
	}
	ctx, stop, err := s.prepare(ctx, settings, planned, true)
	s.describe(&res.Environment)
	if err != nil {
		return nil, err
	}
	defer stop()
	if risks := s.installation.Risks; risks != "" {
		res.Warnings = append(res.Warnings, risks)
	}
	if err := s.awaitReady(ctx); err != nil {
		return nil, err
	}

	env := s.runnerEnv()
	env.Setup, env.Timeline = append(env.Setup, verb.Nodes(planned.Nodes)), saved.writer
	env.Clock, env.StartClockKeeper = shared, s.state.StartClockKeeper
	env.VerifyKWOK = s.kwokVerifier(ctx)
	env.OutDir = s.state.Dir // saveEvidence takes the profiles from there
	if s.state.Embedded() {
		env.RestartControllers = s.state.RestartControllers
	}
	closeRecording := func() error { return nil }
	if options.Record {
		file, err := atomicfile.Create(filepath.Join(options.OutDir, recordingFile))
		if err != nil {
			return nil, err
		}
		writer := recording.NewWriter(file, planned.Secrets)
		env.Recorder, closeRecording = writer, func() error { return errors.Join(writer.Close(), file.Close()) }
	}
	engine := engine.New(env, planned)
	stopWatching := s.watchForStrays(ctx)
	err = engine.Run(ctx, res)
	res.Warnings = append(res.Warnings, stopWatching()...)
	if err == nil {
		var unbound []string
		unbound, err = s.reviewClaims(ctx)
		res.Warnings = append(res.Warnings, unbound...)
	}
	return engine, cmp.Or(err, closeRecording())
}

func settingsFor(planned *scenario.Plan) controlplane.Settings {
	c := planned.Cluster
	settings := controlplane.Settings{
		FeatureGates: c.FeatureGates, APIGroups: c.APIGroups, Flags: c.Flags, Scheduler: c.Scheduler,
		NodeGracePeriod: c.NodeGracePeriod, DefaultToleration: c.DefaultToleration,
		KubernetesVersion: c.KubernetesVersion, Events: c.Events, OwnsAllNodes: true, NodeStartDelay: c.NodeStartDelay,
	}
	plan.Walk(planned.Steps, func(step plan.Step) {
		if step.Traits.Has(plan.SilencesNodes) {
			settings.NodeGracePeriod = cmp.Or(settings.NodeGracePeriod, stockGracePeriod)
		}
	})
	return settings.RelativeTo(c.Dir)
}

func (s *session) describe(environment *result.Environment) {
	environment.Settings = map[string]string{"clientRateLimits": "the cluster's own"}
	if plane := s.controlPlane(); plane != nil {
		environment.Profile, environment.Settings = plane.Settings.Profile, plane.Settings.Describe()
	}
	if s.installation == nil {
		return
	}
	environment.Kubernetes, environment.Controller = s.installation.ServerVersion, string(s.installation.Mode)
	if s.installation.Mode != installer.Reused && s.KWOKManifest == nil {
		environment.KWOK = kwok.Version
	}
	if s.installation.Shards > 1 {
		environment.Settings["shards"] = fmt.Sprint(s.installation.Shards)
	}
}

// finishRun stops the processes under test only after the run's objects are
// gone, because they may hold finalizers on them.
func (s *session) finishRun(ctx context.Context, engine *engine.Runner, keep bool) (err error) {
	stopProcesses := func() error {
		if engine == nil {
			return nil
		}
		return engine.Close()
	}
	if s.host != nil && !s.host.ControlPlaneRunning() {
		// The run's objects are in the host's data, and `up` removes them once it has restarted it.
		_ = stopProcesses()
		return s.keepForLater()
	}
	if keep && s.client != nil {
		return errors.Join(stopProcesses(), s.keep(ctx))
	}
	if !s.state.Embedded() && engine != nil {
		s.Progress.Phase("removing the run's objects")
		err = s.release(ctx)
		// The claim is gone, and a renewal while a slow process stops would warn that it was lost.
		s.installation.Close()
	}
	// Their webhooks go with the cluster, or have just been removed from it.
	_ = stopProcesses()
	if err != nil {
		return errors.Join(err, s.keepForLater())
	}
	if engine != nil {
		s.installation.Close()
		return s.state.Remove()
	}
	return s.tearDown(ctx)
}

func (s *session) release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	return installer.Release(ctx, s.client, installer.ReleaseOptions{Owner: s.state.Owner, Local: controllers{s.state}})
}

// keepForLater leaves the state of a failed cleanup for a later command to sweep.
func (s *session) keepForLater() error {
	if s.installation != nil {
		s.installation.Close()
	}
	defer s.state.Unlock()
	return s.state.Stop()
}

func (s *session) keep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	var err error
	if s.installation != nil {
		s.installation.Close()
		if !s.state.Embedded() {
			err = s.installation.Keep(ctx)
		}
	}
	kubeconfig := s.state.Kubeconfig()
	if s.host != nil && len(s.state.Processes()) == 0 {
		kubeconfig, err = s.host.Kubeconfig(), errors.Join(err, s.state.Remove())
	} else {
		s.state.Transient = false
		err = errors.Join(err, s.state.Save())
		s.state.Detach()
	}
	s.Progress.Phase(fmt.Sprintf("kept: look with `kubectl --kubeconfig %s get pods -A`, remove with `%s`", kubeconfig, s.Command("down")))
	return err
}

func machine() result.Machine {
	m := result.Machine{OS: runtime.GOOS, Arch: runtime.GOARCH, Cores: runtime.GOMAXPROCS(0)}
	if cpus, err := cpu.Info(); err == nil && len(cpus) > 0 {
		m.CPU = cpus[0].ModelName
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		m.MemoryBytes = memory.Total
	}
	return m
}

// Paused says where a failed run can be looked at.
type Paused struct {
	Kubeconfig string
	// Namespace has the run's objects that named none.
	Namespace string
	// LogDir has the logs, which are still being written.
	LogDir string
}

// pauseAfter does nothing for a user who has asked to stop, or if the run failed before it had a cluster to look at.
func (s *session) pauseAfter(failure error, res *result.Result, pause func(*result.Result, Paused)) {
	if pause != nil && failure != nil && !errors.Is(failure, outcome.ErrInterrupted) && s.installation != nil {
		pause(res, Paused{Kubeconfig: s.state.Kubeconfig(), Namespace: s.runnerEnv().Namespace, LogDir: filepath.Dir(proc.LogPath(s.state.Dir, controlplane.KWOK))})
	}
}
