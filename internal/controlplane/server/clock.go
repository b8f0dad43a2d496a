package server

import (
	"context"
	"errors"
	"io/fs"
	"time"
	_ "unsafe" // for go:linkname

	dto "github.com/prometheus/client_model/go"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	batchinformers "k8s.io/client-go/informers/batch/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	schedulinginformers "k8s.io/client-go/informers/scheduling/v1beta1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	managerconfig "k8s.io/kubernetes/cmd/kube-controller-manager/app/config"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"
	schedulerapp "k8s.io/kubernetes/cmd/kube-scheduler/app"
	schedulerconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	scheduleroptions "k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/controller/job"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	utilclock "k8s.io/utils/clock"

	"github.com/scalesim/scalesim/internal/controlplane/clock"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
)

// keepClock is the life of the clock's keeper.
func keepClock(sockets []string) error {
	shared, err := clock.Open(clock.File)
	if err != nil {
		return err
	}
	return clock.Keep(proc.Inherited(0), shared, sockets)
}

// joinClock returns nil unless the cluster's clock may jump.
func joinClock(process string) (*clock.Clock, error) {
	shared, err := clock.Open(clock.File)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return shared, shared.Serve(clock.Socket(process))
}

// clock returns that of the component's process. Each component calls it once.
func (c component) clock(process string) (*clock.Clock, error) {
	if c.host != nil {
		return c.host.clock, nil
	}
	return joinClock(process)
}

// newJobController is job.NewController with a choice of clock, which upstream leaves to its own tests.
//
//go:linkname newJobController k8s.io/kubernetes/pkg/controller/job.newControllerWithClock
func newJobController(context.Context, kubernetes.Interface, utilclock.WithTicker,
	coreinformers.PodInformer, batchinformers.JobInformer, schedulinginformers.WorkloadInformer, schedulinginformers.PodGroupInformer) (*job.Controller, error)

// The compiler does not check a linked function's parameters. This stops compiling when upstream changes them.
var _ func(context.Context, kubernetes.Interface,
	coreinformers.PodInformer, batchinformers.JobInformer, schedulinginformers.WorkloadInformer, schedulinginformers.PodGroupInformer) (*job.Controller, error) = job.NewController

// runJobsOn takes the Job controller out of the manager, and runs it on a clock. Its deadlines,
// its back-off after a failed pod and the second for which it batches events are then the scenario's.
func runJobsOn(ctx context.Context, shared *clock.Clock, config *managerconfig.Config) error {
	settings := &config.ComponentConfig
	if !(app.ControllerContext{ComponentConfig: *settings}).IsControllerEnabled(app.NewControllerDescriptors()[names.JobController]) {
		return nil
	}
	settings.Generic.Controllers = append([]string{"-" + names.JobController}, settings.Generic.Controllers...)
	login := rest.AddUserAgent(rest.CopyConfig(config.Kubeconfig), names.JobController)
	login.Wrap(shared.HoldForAnswers)
	client, err := kubernetes.NewForConfig(login)
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	var workloads schedulinginformers.WorkloadInformer
	var groups schedulinginformers.PodGroupInformer
	if feature.DefaultFeatureGate.Enabled(features.WorkloadWithJob) {
		workloads, groups = factory.Scheduling().V1beta1().Workloads(), factory.Scheduling().V1beta1().PodGroups()
	}
	jobs, err := newJobController(ctx, client, shared, factory.Core().V1().Pods(), factory.Batch().V1().Jobs(), workloads, groups)
	if err != nil {
		return err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	// It polls for its caches once more, on a real timer.
	shared.Hold()(time.Second)
	go jobs.Run(ctx, int(settings.JobController.ConcurrentJobSyncs))
	return nil
}

// setUpScheduler is upstream's Setup, but for the clock of the queue if there is a shared one.
// In real time, a pod that was tried hours ago would still be backing off, and so lose its turn.
func setUpScheduler(ctx context.Context, shared *clock.Clock, opts *scheduleroptions.Options) (_ *schedulerconfig.CompletedConfig, _ *scheduler.Scheduler, err error) {
	if shared == nil {
		return schedulerapp.Setup(ctx, opts)
	}
	if opts.ComponentConfig, err = latest.Default(); err != nil {
		return nil, nil, err
	}
	if err := errors.Join(opts.Validate()...); err != nil {
		return nil, nil, err
	}
	incomplete, err := opts.Config(ctx)
	if err != nil {
		return nil, nil, err
	}
	config := incomplete.Complete()
	settings := &config.ComponentConfig
	made, err := scheduler.New(ctx, config.Client, config.InformerFactory, config.DynInformerFactory,
		func(name string) events.EventRecorderLogger { return config.EventBroadcaster.NewRecorder(name) },
		scheduler.WithClock(stamping{shared: shared}), scheduler.WithKubeConfig(config.KubeConfig),
		scheduler.WithComponentConfigVersion(settings.APIVersion), scheduler.WithProfiles(settings.Profiles...), scheduler.WithExtenders(settings.Extenders...),
		scheduler.WithParallelism(settings.Parallelism), scheduler.WithPercentageOfNodesToScore(settings.PercentageOfNodesToScore),
		scheduler.WithPodInitialBackoffSeconds(settings.PodInitialBackoffSeconds), scheduler.WithPodMaxBackoffSeconds(settings.PodMaxBackoffSeconds),
		scheduler.WithPodMaxInUnschedulablePodsDuration(config.PodMaxInUnschedulablePodsDuration))
	if err != nil {
		return nil, nil, err
	}
	shared.HoldWhile(func() string { return schedulersWork(made) })
	return &config, made, nil
}

// stamping tells the scenario's time, and ticks in real time.
type stamping struct {
	utilclock.RealClock
	shared *clock.Clock
}

func (s stamping) Now() time.Time                  { return s.shared.Now() }
func (s stamping) Since(t time.Time) time.Duration { return s.shared.Since(t) }

// schedulersWork finds the pods for which the scheduler waits on a real timer.
func schedulersWork(s *scheduler.Scheduler) string {
	var binding dto.Metric
	switch queue := s.SchedulingQueue; {
	case len(queue.PodsInBackoffQ())+len(queue.PodsInActiveQ())+len(queue.InFlightPods()) > 0:
		return "the scheduler has pods to try"
	case metrics.Goroutines.WithLabelValues(metrics.Binding).Write(&binding) != nil || binding.Gauge == nil:
		return "the metric scheduler_goroutines is disabled"
	case binding.Gauge.GetValue() > 0:
		return "the scheduler waits to bind a pod"
	}
	return ""
}
