package timeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/scalesim/scalesim/internal/names"
)

// PodSeen is a pod as it now is.
type PodSeen struct {
	UID             types.UID
	Namespace, Name string
	Owner           Owner             `json:",omitzero"`
	Labels          map[string]string `json:",omitempty"`
	Finalizers      []string          `json:",omitempty"`
	Node            string            `json:",omitempty"`
	Phase           corev1.PodPhase
	// IsReady means Running, Ready and not being deleted.
	IsReady  bool `json:",omitempty"`
	Deleting bool `json:",omitempty"`
	// Message says why the pod is blocked or not Ready.
	Blocker Blocker `json:",omitempty"`
	Message string  `json:",omitempty"`
	// Rejection is the reason, such as OutOfcpu, for which its node refused it.
	Rejection string `json:",omitempty"`
	// ReadinessGate is one that is not True, if there is one.
	ReadinessGate string `json:",omitempty"`
	// Scheduler is set if it is not the default one.
	Scheduler string `json:",omitempty"`
	Restarts  int    `json:",omitempty"`
	// Started says that KWOK has written some container status, and ContainersReady that all are ready.
	Started, ContainersReady bool `json:",omitempty"`
	// These say that it was told to start late, to stop late, and to end by itself.
	Delayed, StopsSlowly, Finite bool `json:",omitempty"`
	// RunTime is the least that it was told to run for.
	RunTime time.Duration `json:",omitempty"`
	// Disruption is why it is about to be deleted.
	Disruption Disruption `json:",omitempty"`
	// Requests are what a bound pod takes of its node, as of a generation of its spec.
	Requests   []Amount `json:",omitempty"`
	Generation int64    `json:",omitempty"`
}

// PodGone is a pod's deletion. Like the other deletions, it follows an event with the last state.
type PodGone struct{ UID types.UID }

// Blocker is what keeps a Pending pod waiting.
type Blocker string

// The blockers.
const (
	Unblocked     Blocker = ""
	Unschedulable Blocker = "Unschedulable"
	Gated         Blocker = "Gated"
	ImagePull     Blocker = "ImagePull"
	// UnboundClaim and Unanswered are also moments in a healthy pod's life. The
	// latter is a pod of another scheduler, which may leave it alone without a word.
	UnboundClaim Blocker = "UnboundClaim"
	Unanswered   Blocker = "Unanswered"
	// SchedulerError and DeviceClaim may pass too. The scheduler does not look at a pod whose ResourceClaims are missing.
	SchedulerError Blocker = "SchedulerError"
	DeviceClaim    Blocker = "DeviceClaim"
	// VolumeInUse holds a bound pod until its volume leaves another node, which it may soon do.
	VolumeInUse Blocker = "VolumeInUse"
)

// Disruption is what a pod's DisruptionTarget condition says.
type Disruption string

// The disruptions.
const (
	Preemption Disruption = "Preemption"
	Eviction   Disruption = "Eviction"
	CalledOff  Disruption = "CalledOff"
)

// kueueTarget is the condition that Kueue gives a plain pod in place of suspending it.
const kueueTarget = "TerminationTarget"

// PodOf reads a pod.
func PodOf(source *corev1.Pod) PodSeen {
	p := PodSeen{
		UID: source.UID, Namespace: source.Namespace, Name: source.Name, Owner: ownerOf(source), Labels: source.Labels,
		Finalizers: source.Finalizers, Node: source.Spec.NodeName, Phase: source.Status.Phase, Generation: source.Generation,
	}
	// The pod collector marks the pods of a deleted node Failed just before it deletes them.
	p.Deleting = source.DeletionTimestamp != nil || slices.ContainsFunc(source.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Reason == "DeletionByPodGC"
	})
	if source.Spec.SchedulerName != corev1.DefaultSchedulerName {
		p.Scheduler = source.Spec.SchedulerName
	}
	if p.Node != "" {
		p.Requests = append(AmountsOf(resourcehelper.PodRequests(source, resourcehelper.PodResourcesOptions{})), Amount{string(corev1.ResourcePods), 1})
	}
	p.readAnnotations(source)
	p.readConditions(source)
	p.readContainers(source)
	p.readDisruption(source)
	return p
}

func (p *PodSeen) readAnnotations(source *corev1.Pod) {
	annotations := source.Annotations
	exits := annotations[names.RunTime]+annotations[names.ExitCode]+annotations[names.FailurePercent] != "" || p.Owner.Kind == "Job"
	p.Finite = exits && annotations[names.RunTime] != names.Forever && source.Spec.RestartPolicy != corev1.RestartPolicyAlways
	p.RunTime, _ = time.ParseDuration(annotations[names.RunTime]) // 0 for any other text
	p.Delayed = annotations[names.StartDelay]+annotations[names.StartDelayMax] != ""
	for key := range annotations {
		p.StopsSlowly = p.StopsSlowly || strings.HasPrefix(key, "pod-delete.stage.")
		p.Delayed = p.Delayed || strings.HasPrefix(key, "pod-create.stage.") || strings.HasPrefix(key, "pod-ready.stage.") ||
			strings.HasPrefix(key, "pod-init-container-") && len(source.Spec.InitContainers) > 0
	}
}

func (p *PodSeen) readConditions(source *corev1.Pod) {
	if p.Node == "" && p.Scheduler != "" {
		p.Blocker = Unanswered
	} else if missing := missingDeviceClaim(source); p.Node == "" && len(source.Status.Conditions) == 0 && missing != "" {
		p.Blocker, p.Message = DeviceClaim, missing
	}
	for _, condition := range source.Status.Conditions {
		switch {
		case condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue:
			p.IsReady = p.Phase == corev1.PodRunning && !p.Deleting
		case condition.Type == corev1.PodReady:
			p.Message = condition.Message
		case condition.Type != corev1.PodScheduled || p.Node != "":
		case condition.Reason == corev1.PodReasonSchedulerError:
			p.Blocker, p.Message = SchedulerError, condition.Message
		// A nominated pod is waiting for the pods it preempted to go.
		case condition.Reason != corev1.PodReasonUnschedulable || source.Status.NominatedNodeName != "":
		case strings.Contains(strings.ToLower(condition.Message), "persistentvolumeclaim"):
			p.Blocker, p.Message = UnboundClaim, condition.Message
		default:
			p.Blocker, p.Message = Unschedulable, condition.Message
		}
	}
	if gates := source.Spec.SchedulingGates; len(gates) > 0 {
		p.Blocker, p.Message = Gated, "scheduling gate "+gates[0].Name
	}
	for _, gate := range source.Spec.ReadinessGates {
		met := func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		}
		if !slices.ContainsFunc(source.Status.Conditions, met) {
			p.ReadinessGate = cmp.Or(p.ReadinessGate, string(gate.ConditionType))
		}
	}
}

// missingDeviceClaim names what a pod may be waiting for.
func missingDeviceClaim(source *corev1.Pod) string {
	for i, claim := range source.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			return fmt.Sprintf("they need ResourceClaim %q", *claim.ResourceClaimName)
		} else if claim.ResourceClaimTemplateName != nil && i >= len(source.Status.ResourceClaimStatuses) {
			return fmt.Sprintf("they need ResourceClaimTemplate %q", *claim.ResourceClaimTemplateName)
		}
	}
	return ""
}

func (p *PodSeen) readContainers(source *corev1.Pod) {
	status := &source.Status
	p.Started = len(status.ContainerStatuses) > 0
	p.ContainersReady = p.Started && !slices.ContainsFunc(status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready })
	if p.Phase == corev1.PodFailed && !p.Started {
		p.Rejection = status.Reason
	}
	for _, statuses := range [][]corev1.ContainerStatus{status.ContainerStatuses, status.InitContainerStatuses} {
		for _, container := range statuses {
			p.Restarts += int(container.RestartCount)
			waiting, exit := container.State.Waiting, container.State.Terminated
			switch {
			case exit != nil && exit.ExitCode != 0 && p.Phase == corev1.PodRunning && !container.Ready:
				p.Message = fmt.Sprintf("container %s exited with code %d", container.Name, exit.ExitCode)
			// One that only waits its turn says nothing of the one that holds it up.
			case waiting == nil, waiting.Reason == "PodInitializing" && waiting.Message == "":
			case strings.HasPrefix(waiting.Message, names.MultiAttach):
				p.Blocker, p.Message = VolumeInUse, waiting.Message
			case strings.Contains(waiting.Reason, "ImagePull"):
				p.Blocker, p.Message = ImagePull, container.Image+" is in "+waiting.Reason
			case p.Blocker == Unblocked && p.Phase == corev1.PodPending && waiting.Message != "":
				// It says what is missing, so a start delay is not why the pod waits.
				p.Message, p.Delayed = waiting.Reason+": "+waiting.Message, false
			case p.Blocker == Unblocked:
				p.Message = waiting.Reason
			}
		}
	}
}

func (p *PodSeen) readDisruption(source *corev1.Pod) {
	for _, condition := range source.Status.Conditions {
		switch {
		case condition.Type != corev1.DisruptionTarget && condition.Type != kueueTarget:
		case condition.Status != corev1.ConditionTrue:
			p.Disruption = CalledOff
		case strings.Contains(condition.Reason, "Preempt"):
			p.Disruption = Preemption
		case condition.Type == corev1.DisruptionTarget || strings.Contains(condition.Reason, "Evicted"):
			p.Disruption = Eviction
		}
	}
}
