package clone

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/names"
)

// The kinds of workload that a copy has.
const (
	deploymentKind  = "Deployment"
	replicaSetKind  = "ReplicaSet"
	statefulSetKind = "StatefulSet"
	daemonSetKind   = "DaemonSet"
	jobKind         = "Job"
	podKind         = "Pod"
)

// workload is an object that stands for pods.
type workload struct {
	key
	kind     string
	replicas int
	selector *metav1.LabelSelector
	template corev1.PodTemplateSpec
	// statefulSet and job hold the fields that only their kind has.
	statefulSet appsv1.StatefulSetSpec
	job         batchv1.JobSpec
	// rolling says that some of its pods are of an older template, and refused that it could not create some.
	rolling, refused bool

	// ready is how many pods its status calls so.
	ready int
	// labelledAddOn says that it calls itself a part of the cluster, and queued that something has to let its pods in.
	labelledAddOn, queued bool

	// The rest is worked out in a translation, on a copy.
	pods []*pod
	// example is the pod that its new ones are like, if it had any. standsFor is the kind that a stand-in's pods belonged to.
	example   *pod
	standsFor string
	// running and pending are how many pods it is to have. short says that it lacks some, as in the source.
	running, pending int
	short            bool
	// scales says that the factor multiplies its replicas. Or else more may hold the pods that the factor adds.
	scales bool
	more   *workload
	// beside is set for one that only the factor makes. It counts the pods that there are without it.
	beside int
}

func (w *workload) title() string { return w.kind + "/" + w.String() }

// pod is one that holds room or waits for it.
type pod struct {
	key
	labels map[string]string
	spec   corev1.PodSpec
	// ownerKind is followed by its group, unless that is one of Kubernetes' own.
	ownerKind, owner string
	// node is empty for a Pending pod. A DaemonSet's is then meant for target.
	node, target string
	created      time.Time
	// edited says that its spec has changed since it was made, and hasDevices that a driver provides some of its requests.
	unready, edited, hasDevices, queued bool
	gates                               []corev1.PodSchedulingGate
	requests                            corev1.ResourceList
	// These say what a class was that cannot be read.
	priority   int32
	preemption *corev1.PreemptionPolicy
	overhead   corev1.ResourceList
}

func (s *Source) addWorkload(object metav1.Object, template *corev1.PodTemplateSpec, w workload) {
	if object.GetDeletionTimestamp() != nil {
		s.leaveOut("terminating " + w.kind)
		return
	}
	if s.workloads == nil {
		s.workloads = map[string]table[workload]{}
	}
	w.key, w.labelledAddOn, w.queued = keyOf(object), hasAddOnLabel(object), len(template.Spec.SchedulingGates) > 0 || isQueued(object) || isQueued(template)
	w.template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: template.Labels}, Spec: specOf(&template.Spec)}
	ofKind := s.workloads[w.kind]
	ofKind.put(w.key, &w)
	s.workloads[w.kind] = ofKind
}

func isQueued(object metav1.Object) bool {
	return object.GetLabels()["kueue.x-k8s.io/queue-name"] != ""
}

func count(replicas *int32) int { return int(ptr.Deref(replicas, 1)) }

func (s *Source) addDeployment(d *appsv1.Deployment) {
	s.addWorkload(d, &d.Spec.Template, workload{
		kind: deploymentKind, replicas: count(d.Spec.Replicas), selector: d.Spec.Selector, ready: int(d.Status.ReadyReplicas),
		rolling: d.Status.UpdatedReplicas < d.Status.Replicas || d.Status.ObservedGeneration < d.Generation,
		refused: slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue
		}),
	})
}

func (s *Source) addReplicaSet(r *appsv1.ReplicaSet) {
	kind, owner := controllerOf(r)
	switch {
	case kind == deploymentKind:
		s.revisions.put(keyOf(r), &owner)
	case count(r.Spec.Replicas) > 0:
		s.addWorkload(r, &r.Spec.Template, workload{
			kind: replicaSetKind, replicas: count(r.Spec.Replicas), selector: r.Spec.Selector, ready: int(r.Status.ReadyReplicas),
			refused: slices.ContainsFunc(r.Status.Conditions, func(c appsv1.ReplicaSetCondition) bool {
				return c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue
			}),
		})
	}
}

func (s *Source) addStatefulSet(set *appsv1.StatefulSet) {
	own := appsv1.StatefulSetSpec{PodManagementPolicy: unless(set.Spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement), Ordinals: set.Spec.Ordinals}
	for _, claim := range set.Spec.VolumeClaimTemplates {
		own.VolumeClaimTemplates = append(own.VolumeClaimTemplates, corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: claim.Name}, Spec: claimSpecOf(&claim.Spec)})
	}
	s.addWorkload(set, &set.Spec.Template, workload{
		kind: statefulSetKind, replicas: count(set.Spec.Replicas), selector: set.Spec.Selector, ready: int(set.Status.ReadyReplicas), statefulSet: own,
		rolling: set.Status.UpdatedReplicas < set.Status.Replicas,
	})
}

func (s *Source) addDaemonSet(set *appsv1.DaemonSet) {
	s.addWorkload(set, &set.Spec.Template, workload{
		kind: daemonSetKind, selector: set.Spec.Selector, ready: int(set.Status.NumberReady),
		rolling: set.Status.UpdatedNumberScheduled < set.Status.CurrentNumberScheduled,
	})
}

func (s *Source) addJob(job *batchv1.Job) {
	ended := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && c.Type != batchv1.JobSuspended
	})
	// Without completions, the first success is the last pod that a Job starts.
	toStart := count(job.Spec.Parallelism)
	if job.Spec.Completions != nil {
		toStart = min(toStart, int(*job.Spec.Completions-job.Status.Succeeded))
	} else if job.Status.Succeeded > 0 {
		toStart = 0
	}
	atOnce := cmp.Or(int(job.Status.Active), toStart)
	switch {
	case ptr.Deref(job.Spec.Suspend, false):
		s.leaveOut("suspended Job")
	case ended || job.Status.CompletionTime != nil || atOnce <= 0:
		s.leaveOut("finished Job")
	default:
		// The copy's Job has a selector of its own, and so is not given the labels that rules may look for.
		if !ptr.Deref(job.Spec.ManualSelector, false) && len(validation.IsValidLabelValue(job.Name)) == 0 {
			job.Spec.Template.Labels = labels.Merge(job.Spec.Template.Labels, labels.Set{"job-name": job.Name, batchv1.JobNameLabel: job.Name})
		}
		s.addWorkload(job, &job.Spec.Template, workload{kind: jobKind, replicas: atOnce, job: failurePolicyOf(job)})
	}
}

// failurePolicyOf keeps what decides whether a Job outlives the loss of its pods.
func failurePolicyOf(job *batchv1.Job) batchv1.JobSpec {
	own := batchv1.JobSpec{BackoffLimit: job.Spec.BackoffLimit, PodReplacementPolicy: job.Spec.PodReplacementPolicy}
	switch {
	case ptr.Deref(job.Spec.BackoffLimitPerIndex, 1) == 0:
		own.BackoffLimit = new(int32(0)) // one lost pod fails its index, and in the end the Job
	case own.BackoffLimit != nil:
		own.BackoffLimit = new(max(0, *own.BackoffLimit-job.Status.Failed))
	}
	for _, rule := range ptr.Deref(job.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		if len(rule.OnPodConditions) > 0 && rule.Action != batchv1.PodFailurePolicyActionFailIndex {
			own.PodFailurePolicy = cmp.Or(own.PodFailurePolicy, &batchv1.PodFailurePolicy{})
			own.PodFailurePolicy.Rules = append(own.PodFailurePolicy.Rules, batchv1.PodFailurePolicyRule{Action: rule.Action, OnPodConditions: rule.OnPodConditions})
		}
	}
	return own
}

func (s *Source) addPod(given *corev1.Pod) {
	if given.Status.Phase == corev1.PodSucceeded || given.Status.Phase == corev1.PodFailed {
		s.leaveOut("finished pod")
		return
	}
	takeActualSizes(given)
	p := &pod{
		key: keyOf(given), labels: given.Labels, spec: specOf(&given.Spec), node: given.Spec.NodeName, created: given.CreationTimestamp.Time,
		gates: given.Spec.SchedulingGates, requests: requestsOf(&given.Spec),
		edited: given.Generation > 1, hasDevices: given.Status.ExtendedResourceClaimStatus != nil, queued: isQueued(given),
		priority: ptr.Deref(given.Spec.Priority, 0), preemption: given.Spec.PreemptionPolicy, overhead: given.Spec.Overhead,
		unready: slices.ContainsFunc(given.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue
		}),
	}
	p.spec.NodeName = ""
	p.ownerKind, p.owner = controllerOf(given)
	if given.Annotations[corev1.MirrorPodAnnotationKey] != "" || p.ownerKind == mirrorOwner {
		p.ownerKind, p.owner = mirrorOwner, strings.TrimSuffix(p.name, "-"+p.node)
	}
	if required := requiredNodes(&p.spec); required != nil && len(required.NodeSelectorTerms) > 0 {
		for _, field := range required.NodeSelectorTerms[0].MatchFields {
			p.target = cmp.Or(field.Values...)
		}
	}
	if given.DeletionTimestamp == nil {
		s.pods.put(p.key, p)
		return
	}
	s.leaveOut("terminating pod")
	if p.ownerKind == statefulSetKind {
		s.leaving.put(p.key, p)
	}
}

// host is the node that a daemon is on, or is meant for.
func (p *pod) host() string { return cmp.Or(p.node, p.target) }

// isDaemon says that a pod belongs to its node, and goes down with it.
func (p *pod) isDaemon() bool {
	return p.ownerKind == mirrorOwner || strings.HasPrefix(p.ownerKind+".", daemonSetKind+".")
}

// mirrorOwner is the kind that owns the mirror of a static pod.
const mirrorOwner = "Node"

func controllerOf(object metav1.Object) (kind, name string) {
	references := object.GetOwnerReferences()
	if len(references) == 0 {
		return "", ""
	}
	reference := cmp.Or(metav1.GetControllerOfNoCopy(object), &references[0])
	owner := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
	if owner.Group == appsv1.GroupName || owner.Group == batchv1.GroupName {
		owner.Group = ""
	}
	return owner.String(), reference.Name
}

// object is the workload as the copy has it.
func (w *workload) object() runtime.Object {
	meta, n := w.meta(), new(int32(w.replicas))
	if w.scales {
		meta.Labels = map[string]string{scaleLabel: "true"}
	}
	switch w.kind {
	case deploymentKind:
		return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: n, Selector: w.selector, Template: w.template}}
	case replicaSetKind:
		return &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: n, Selector: w.selector, Template: w.template}}
	case statefulSetKind:
		set := &appsv1.StatefulSet{ObjectMeta: meta, Spec: w.statefulSet}
		set.Spec.Replicas, set.Spec.Selector, set.Spec.Template, set.Spec.ServiceName = n, w.selector, w.template, dnsLabel(w.name)
		return set
	case daemonSetKind:
		return &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: w.selector, Template: w.template}}
	case jobKind:
		job := &batchv1.Job{ObjectMeta: meta, Spec: w.job}
		job.Spec.Parallelism, job.Spec.Template, job.Spec.Selector, job.Spec.ManualSelector = n, w.template, w.selector, new(true)
		job.Spec.Template.Annotations = map[string]string{names.RunTime: names.Forever}
		return job
	}
	meta.Labels = w.template.Labels
	return &corev1.Pod{ObjectMeta: meta, Spec: w.template.Spec}
}
