package kwok

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	nodefast "sigs.k8s.io/kwok/kustomize/stage/node/fast"
	heartbeat "sigs.k8s.io/kwok/kustomize/stage/node/heartbeat-with-lease"
	podfast "sigs.k8s.io/kwok/kustomize/stage/pod/fast"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/manifests"
)

// TestBehaviour runs one table against each controller that scalesim works with.
func TestBehaviour(t *testing.T) {
	for name, start := range map[string]func(fleet){
		"local": func(f fleet) {
			f.installStages(f.bundle(false))
			f.runLocal(shared.Config, f.config())
		},
		"stock": func(f fleet) {
			f.installStages(f.bundle(true))
			f.runStock()
		},
		"stock with its own stages": func(f fleet) {
			ours := slices.DeleteFunc(f.bundle(true), func(o *unstructured.Unstructured) bool {
				return !strings.HasPrefix(o.GetName(), "scalesim")
			})
			f.installStages(append(ours, f.decode(strings.Join([]string{
				nodefast.DefaultNodeInit, heartbeat.DefaultNodeHeartbeatWithLease,
				podfast.DefaultPodReady, podfast.DefaultPodComplete, podfast.DefaultPodDelete,
			}, "---\n"))...))
			f.runStock()
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.installController()
			start(f)
			// The cases mostly wait, so they all run at once whatever the number of cores.
			var cases sync.WaitGroup
			for name, behave := range behaviours {
				cases.Go(func() { t.Run(name, func(t *testing.T) { behave(f.in(t), f.in(t).addNode()) }) })
			}
			cases.Wait()
		})
	}
}

var behaviours = map[string]func(f fleet, node string){
	"a scheduled pod becomes Ready": func(f fleet, node string) {
		f.patchNode(node, fmt.Sprintf(`{"metadata": {"labels": {"test/schedulable": %q}}}`, f.name))
		pod := f.awaitReady(f.addPod("", nil, func(pod *corev1.Pod) {
			pod.Spec.NodeSelector["test/schedulable"] = f.name
			pod.Spec.InitContainers = []corev1.Container{
				{Name: "init", Image: "i"}, {Name: "123", Image: `odd "image`, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
			}
		}))
		equal(f, "PodScheduled", findCondition(pod, corev1.PodScheduled).Status, corev1.ConditionTrue)
		equal(f, "host IP", pod.Status.HostIP, "192.0.2.1")
		network := "100.64."
		if strings.Contains(f.Name(), "/stock/") { // our stages make the address from the pod's resourceVersion there
			network = "248."
		}
		equal(f, "has a pod IP", strings.HasPrefix(pod.Status.PodIP, network), true)
		equal(f, "init container ended", pod.Status.InitContainerStatuses[0].State.Terminated != nil, true)
		equal(f, "sidecar runs", pod.Status.InitContainerStatuses[1].State.Running != nil, true)
	},
	"a host network pod has its node's address": func(f fleet, node string) {
		pod := f.awaitReady(f.addPod(node, nil, func(pod *corev1.Pod) { pod.Spec.HostNetwork = true }))
		equal(f, "pod IP", pod.Status.PodIP, "192.0.2.1")
	},
	"a deleted pod goes": func(f fleet, node string) {
		name := f.awaitReady(f.addPod(node, annotations{names.RunTime: "1h"})).Name
		f.deletePod(name)
	},
	"init containers run in turn, for KWOK's delay": func(f fleet, node string) {
		// The last annotation is what selects scalesim's stages beside KWOK's own.
		with := annotations{"pod-create.stage.kwok.x-k8s.io/delay": "100ms", "pod-init-container-completed.stage.kwok.x-k8s.io/delay": "1s", names.RunTime: "1h"}
		watch, err := f.Typed.CoreV1().Pods(f.name).Watch(f.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
		f.check(err)
		defer watch.Stop()
		begin := time.Now()
		f.awaitReady(f.addPod(node, with, func(pod *corev1.Pod) {
			pod.Spec.InitContainers = []corev1.Container{{Name: "a", Image: "i"}, {Name: "b", Image: "i"}}
		}))
		equal(f, "waited", time.Since(begin) >= 1100*time.Millisecond, true)
		var shown []string
		for event := range watch.ResultChan() {
			pod, states := event.Object.(*corev1.Pod), ""
			for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
				switch {
				case c.State.Waiting != nil:
					states += "w"
				case c.State.Running != nil:
					states += "r"
				default:
					states += "t"
				}
			}
			if shown = append(shown, states); isReady(pod) {
				break
			}
		}
		equal(f, "waiting, running or terminated", strings.Join(slices.Compact(shown), " "), " www rww trw ttw ttr")
	},
	"a deleted service ends cleanly, unless it outlasts its grace period": func(f fleet, node string) {
		for delay, want := range map[string]corev1.PodPhase{"10ms": corev1.PodSucceeded, "1h": corev1.PodFailed} {
			name := f.awaitReady(f.addPod(node, annotations{"pod-delete.stage.kwok.x-k8s.io/delay": delay}, func(pod *corev1.Pod) {
				pod.Finalizers = []string{"example.com/hold"}
			})).Name
			grace := map[string]int64{"10ms": 3600, "1h": 1}[delay]
			f.check(f.Typed.CoreV1().Pods(f.name).Delete(f.Context(), name, *metav1.NewDeleteOptions(grace)))
			equal(f, "phase", f.awaitPod(name, "ended", finished).Status.Phase, want)
		}
	},
	"the start delay survives updates": func(f fleet, node string) {
		begin := time.Now()
		f.awaitReady(f.addPod(node, annotations{names.StartDelay: "1500ms", names.StartDelayMax: "2s"}))
		equal(f, "waited", time.Since(begin) >= 1500*time.Millisecond, true)
		name := f.addPod(node, annotations{names.StartDelay: "1h"})
		f.setCondition(name, "example.com/other", "True")
		f.passAnHour(node, name)
		equal(f, "another writer's condition", findCondition(f.awaitReady(name), "example.com/other").Status, corev1.ConditionTrue)
	},
	"a delayed pod shows ContainerCreating": func(f fleet, node string) {
		name := f.addPod(node, annotations{names.StartDelay: "1h"})
		f.awaitPod(name, "creating", func(pod *corev1.Pod) bool { return waiting(pod).Reason == "ContainerCreating" })
		f.catchUp(node)
		equal(f, "phase", f.pod(name).Status.Phase, corev1.PodPending)
	},
	"the run time survives updates": func(f fleet, node string) {
		begin, never := time.Now(), restartPolicy(corev1.RestartPolicyNever)
		f.awaitPhase(f.addPod(node, annotations{names.RunTime: "1500ms"}, never), corev1.PodSucceeded)
		equal(f, "ran long enough", time.Since(begin) >= 1500*time.Millisecond, true)
		name := f.addPod(node, annotations{names.RunTime: "1h"}, never)
		f.passAnHour(node, name)
		equal(f, "Ready", findCondition(f.awaitPhase(name, corev1.PodSucceeded), corev1.PodReady).Status, corev1.ConditionFalse)
	},
	"a bare pod fails with its exit code": func(f fleet, node string) {
		pod := f.awaitPhase(f.addPod(node, annotations{names.ExitCode: "42"}, restartPolicy(corev1.RestartPolicyNever)), corev1.PodFailed)
		equal(f, "exit code", pod.Status.ContainerStatuses[0].State.Terminated.ExitCode, 42)
		equal(f, "Ready", findCondition(pod, corev1.PodReady).Status, corev1.ConditionFalse)
	},
	"the UID decides which pods fail": func(f fleet, node string) {
		var listed []string
		for range 16 {
			listed = append(listed, f.addPod(node, annotations{names.FailurePercent: "50"}, restartPolicy(corev1.RestartPolicyNever)))
		}
		for _, name := range listed {
			if f.pod(name).UID[0] < '8' {
				equal(f, "exit code", f.awaitPhase(name, corev1.PodFailed).Status.ContainerStatuses[0].State.Terminated.ExitCode, 1)
			} else {
				f.awaitPhase(name, corev1.PodSucceeded)
			}
		}
	},
	"a service pod that does not fail keeps running": func(f fleet, node string) {
		name := f.awaitReady(f.addPod(node, annotations{names.FailurePercent: "0"})).Name
		f.catchUp(node)
		equal(f, "restarts", f.pod(name).Status.ContainerStatuses[0].RestartCount, 0)
	},
	"a service pod that exits is restarted": func(f fleet, node string) {
		name := f.addPod(node, annotations{names.ExitCode: "3", names.RunTime: "100ms", names.RestartDelay: "100ms"})
		pod := f.awaitPod(name, "restarted twice", func(pod *corev1.Pod) bool {
			return len(pod.Status.ContainerStatuses) == 1 && pod.Status.ContainerStatuses[0].RestartCount >= 2
		})
		equal(f, "phase", pod.Status.Phase, corev1.PodRunning)
		equal(f, "last exit code", pod.Status.ContainerStatuses[0].LastTerminationState.Terminated.ExitCode, 3)
		f.deletePod(name)
	},
	"a Job pod goes through Running and ends not Ready": func(f fleet, node string) {
		watch, err := f.Typed.CoreV1().Pods(f.name).Watch(f.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
		f.check(err)
		defer watch.Stop()
		defer time.AfterFunc(deadline, watch.Stop).Stop()
		job := f.addJob(node, nil, corev1.RestartPolicyNever)
		ran := false
		for event := range watch.ResultChan() {
			pod := event.Object.(*corev1.Pod)
			ran = ran || isReady(pod)
			if pod.Status.Phase == corev1.PodSucceeded && findCondition(pod, corev1.PodReady).Status == corev1.ConditionFalse {
				equal(f, "was Running", ran, true)
				f.awaitJob(job, batchv1.JobComplete)
				return
			}
		}
		f.Fatal("the pod did not end")
	},
	"a failing Job reaches its backoff limit": func(f fleet, node string) {
		for _, policy := range []corev1.RestartPolicy{corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure} {
			job := f.addJob(node, annotations{names.FailurePercent: "100", names.RestartDelay: "50ms"}, policy)
			equal(f, "reason", f.awaitJob(job, batchv1.JobFailed).Reason, batchv1.JobReasonBackoffLimitExceeded)
		}
	},
	"a Job pod can run for ever, and fails when deleted": func(f fleet, node string) {
		job := f.addJob(node, annotations{names.RunTime: names.Forever}, corev1.RestartPolicyNever)
		name := f.awaitReady(f.podOf(job)).Name
		f.catchUp(node)
		equal(f, "still Ready", isReady(f.pod(name)), true)
		f.deletePod(name)
		f.awaitJob(job, batchv1.JobFailed)
	},
	"a changed run time takes effect": func(f fleet, node string) {
		job := f.addJob(node, annotations{names.RunTime: names.Forever}, corev1.RestartPolicyOnFailure)
		f.patchPod(f.awaitReady(f.podOf(job)).Name, fmt.Sprintf(`{"metadata": {"annotations": {%q: "1ms"}}}`, names.RunTime))
		f.awaitJob(job, batchv1.JobComplete)
	},
	"a stray pod is held, and only on a tainted node": func(f fleet, node string) {
		tainted, untainted := kubelet.GuestPrefix+node+"-tainted", kubelet.GuestPrefix+node+"-untainted"
		f.addNodeNamed(tainted, func(n *corev1.Node) {
			n.Spec.Taints = []corev1.Taint{{Key: names.KWOKNode, Value: names.Fake, Effect: corev1.TaintEffectNoSchedule}}
		})
		f.addNodeNamed(untainted, func(n *corev1.Node) { n.Status.Addresses[0].Address = kubelet.UntaintedOctet + "0.0.1" })
		tolerant := func(pod *corev1.Pod) {
			pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}
		unasked := func(pod *corev1.Pod) { pod.Spec.NodeSelector = nil }
		stray := f.addPod(tainted, nil, tolerant, unasked)
		f.awaitPod(stray, "held", func(pod *corev1.Pod) bool { return waiting(pod).Reason == kubelet.StrayReason })
		f.nudge(stray)
		f.awaitReady(f.addPod(untainted, nil, tolerant, unasked))
		f.awaitReady(f.addPod(tainted, nil, tolerant))
		equal(f, "phase", f.pod(stray).Status.Phase, corev1.PodPending)
		equal(f, "pod IP", f.pod(stray).Status.PodIP, "")
		f.deletePod(stray)
	},
	"the deadline cuts every wait short": func(f fleet, node string) {
		var listed []string
		for _, with := range []annotations{nil, {names.StartDelay: "1h"}, {names.RunTime: "1h"}, {names.RunTime: names.Forever},
			{names.ImagePull: names.Fail}, {names.FailurePercent: "0"}, {names.ExitCode: "1", names.RestartDelay: "1h"}} {
			listed = append(listed, f.addPod(node, with, func(pod *corev1.Pod) { pod.Spec.ActiveDeadlineSeconds = new(int64(2)) }))
		}
		for _, name := range listed {
			pod := f.awaitPhase(name, corev1.PodFailed)
			equal(f, "reason", pod.Status.Reason, "DeadlineExceeded")
			equal(f, "waited", time.Since(pod.Status.StartTime.Time) >= 2*time.Second, true)
		}
		f.awaitPhase(f.addPod(node, annotations{names.RunTime: "10ms"}, restartPolicy(corev1.RestartPolicyNever),
			func(pod *corev1.Pod) { pod.Spec.ActiveDeadlineSeconds = new(int64(3600)) }), corev1.PodSucceeded)
	},
	"KWOK's delay annotations are honoured": func(f fleet, node string) {
		if strings.Contains(f.Name(), "own_stages") {
			// Upstream's fast stages ignore them, and scalesim's own annotation is what selects its stages.
			f.awaitReady(f.addPod(node, annotations{"pod-ready.stage.kwok.x-k8s.io/delay": "1h"}))
			return
		}
		begin := time.Now()
		job := f.addJob(node, annotations{
			"pod-create.stage.kwok.x-k8s.io/delay": "500ms", "pod-ready.stage.kwok.x-k8s.io/delay": "0.5s",
			"pod-complete.stage.kwok.x-k8s.io/delay": "1s", "pod-complete.stage.kwok.x-k8s.io/jitter-delay": "1.5s",
		}, corev1.RestartPolicyNever)
		f.awaitJob(job, batchv1.JobComplete)
		equal(f, "waited to start and to end", time.Since(begin) >= 2*time.Second, true)
		name := f.awaitReady(f.addPod(node, annotations{"pod-delete.stage.kwok.x-k8s.io/delay": "1s"})).Name
		begin = time.Now()
		f.deletePod(name)
		equal(f, "waited to go", time.Since(begin) >= time.Second, true)
	},
	"an ephemeral volume comes and goes with its pod": func(f fleet, node string) {
		f.patchNode(node, fmt.Sprintf(`{"metadata": {"labels": {"test/ephemeral": %q}}}`, node))
		f.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: scratch}, spec: {nodeSelector: {test/ephemeral: %s}, containers: [{name: c, image: i}],
			volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}}`,
			node, names.StorageClass))
		f.deletePod(f.awaitReady("scratch").Name)
		f.eventually("the claim gone", func() (bool, any) {
			claim, err := f.Typed.CoreV1().PersistentVolumeClaims(f.name).Get(f.Context(), "scratch-v", metav1.GetOptions{})
			return apierrors.IsNotFound(err), claim
		})
	},
	"a pod that honours its references does not start without them": func(f fleet, node string) {
		name := f.addPod(node, annotations{names.References: names.Honor}, func(pod *corev1.Pod) {
			pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "late"}}}}
		})
		pod := f.awaitPod(name, "waiting", func(pod *corev1.Pod) bool { return waiting(pod).Reason == "CreateContainerConfigError" })
		if strings.Contains(f.Name(), "stock") {
			equal(f, "says what to do", strings.Contains(waiting(pod).Message, "--controller local"), true)
			return
		}
		equal(f, "message", waiting(pod).Message, `secret "late" not found`)
		f.apply(`{apiVersion: v1, kind: Secret, metadata: {name: late}}`)
		equal(f, "pod IP", f.awaitReady(name).Status.PodIP, pod.Status.PodIP)
	},
	"gates are opened unless honoured": func(f fleet, node string) {
		const gate = "example.com/gate"
		gated := func(pod *corev1.Pod) { pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: gate}} }
		equal(f, "gate", findCondition(f.awaitReady(f.addPod(node, nil, gated)), gate).Status, corev1.ConditionTrue)

		name := f.addPod(node, annotations{names.ReadinessGates: names.Honor}, gated)
		pod := f.awaitPhase(name, corev1.PodRunning)
		equal(f, "reason", findCondition(pod, corev1.PodReady).Reason, "ReadinessGatesNotReady")
		equal(f, "gate", findCondition(pod, gate).Status, "")
		f.setCondition(name, gate, "True")
		f.awaitReady(name)
		f.setCondition(name, gate, "False")
		f.awaitPod(name, "not Ready", func(pod *corev1.Pod) bool { return !isReady(pod) })
	},
	"an unpullable image is named": func(f fleet, node string) {
		name := f.addPod(node, annotations{names.ImagePull: names.Fail})
		pod := f.awaitPod(name, "backing off", func(pod *corev1.Pod) bool { return waiting(pod).Reason == "ImagePullBackOff" })
		equal(f, "message", waiting(pod).Message, `Back-off pulling image "example.com/app:1"`)
		f.catchUp(node)
		equal(f, "resource version", f.pod(name).ResourceVersion, pod.ResourceVersion)
	},
	"a bad annotation is named": func(f fleet, node string) {
		for key, value := range (annotations{names.RunTime: "5 \"min\"\n", names.ExitCode: "256", names.FailurePercent: "101", names.ImagePull: "no"}) {
			pod := f.awaitPod(f.addPod(node, annotations{key: value}), "refused", func(pod *corev1.Pod) bool {
				return waiting(pod).Reason == "CreateContainerConfigError"
			})
			if message := waiting(pod).Message; !strings.Contains(message, key+" is "+strconv.Quote(value)) {
				f.Errorf("the message %q does not name %s", message, key)
			}
		}
	},
	"a crashed container restarts": func(f fleet, node string) {
		for delay, with := range map[time.Duration]annotations{time.Second: nil, 1500 * time.Millisecond: {names.RestartDelay: "1500ms"}} {
			before := f.awaitReady(f.addPod(node, with))
			begin := time.Now()
			f.patchPod(before.Name, `{"status": {
				"conditions": [{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "False"}],
				"containerStatuses": [{"name": "app", "image": "example.com/app:1", "ready": false, "restartCount": 0,
					"state": {"terminated": {"exitCode": 137}}}]}}`, "status")
			after := f.awaitReady(before.Name)
			equal(f, "waited", time.Since(begin) >= delay, true)
			equal(f, "restarts", after.Status.ContainerStatuses[0].RestartCount, 1)
			equal(f, "running", after.Status.ContainerStatuses[0].State.Running != nil, true)
			equal(f, "pod IP", after.Status.PodIP, before.Status.PodIP)
		}
	},
	"a node stays down until its lease is free": func(f fleet, node string) {
		other := f.addNode()
		before := f.awaitReady(f.addPod(node, nil))
		taken := f.takeDown(node, other)
		// Stock KWOK heeds leases for pods only if its node controller happened
		// to start first. The node must leave its label selector as well.
		if strings.Contains(f.Name(), "stock") {
			f.patchNode(node, fmt.Sprintf(`{"metadata": {"labels": {%q: %q}}}`, names.Controller, names.FaultHolder))
			f.catchUp(other)
		}
		// Stock node-initialize cannot write back this node's kernel version.
		if strings.Contains(f.Name(), "own_stages") {
			f.patchNode(node, `{"status": {"nodeInfo": {"kernelVersion": null, "osImage": null}}}`, "status")
		}
		f.setCondition(before.Name, "Ready", "False")
		late := f.addPod(node, nil)
		f.catchUp(other)
		equal(f, "node Ready", f.nodeReady(node), false)
		equal(f, "pod Ready", isReady(f.pod(before.Name)), false)
		equal(f, "new pod", f.pod(late).Status.Phase, corev1.PodPending)
		equal(f, "lease version", f.lease(node).ResourceVersion, taken)

		f.patchLease(node, `{"spec": {"holderIdentity": null}}`)
		f.patchNode(node, fmt.Sprintf(`{"metadata": {"labels": {%q: null}}}`, names.Controller))
		f.eventually("the node Ready", func() (bool, any) { return f.nodeReady(node), nil })
		equal(f, "pod IP", f.awaitReady(before.Name).Status.PodIP, before.Status.PodIP)
		f.awaitReady(late)
	},
	"a claim binds and takes its volume with it": func(f fleet, _ string) {
		claims := f.Typed.CoreV1().PersistentVolumeClaims(f.name)
		for name, class := range map[string]string{"other": "other", "ours": names.StorageClass} {
			f.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, labels: {%s: "123"}},
				spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name, names.Owner, class))
		}
		var volumeName string
		f.eventually("the claim bound", func() (bool, any) {
			claim, err := claims.Get(f.Context(), "ours", metav1.GetOptions{})
			f.check(err)
			volumeName = claim.Spec.VolumeName
			return claim.Status.Phase == corev1.ClaimBound, claim
		})
		volume, err := f.Typed.CoreV1().PersistentVolumes().Get(f.Context(), volumeName, metav1.GetOptions{})
		f.check(err)
		equal(f, "owner", volume.Labels[names.Owner], "123")
		f.check(claims.Delete(f.Context(), "ours", metav1.DeleteOptions{}))
		f.eventually("the volume gone", func() (bool, any) {
			volume, err := f.Typed.CoreV1().PersistentVolumes().Get(f.Context(), volumeName, metav1.GetOptions{})
			return apierrors.IsNotFound(err), volume
		})
		claim, err := claims.Get(f.Context(), "other", metav1.GetOptions{})
		f.check(err)
		equal(f, "the claim of another class", claim.Status.Phase, corev1.ClaimPending)
	},
}

// passAnHour requires that an update leaves a pod's recorded start alone, and then moves that back.
// A delay that counted from the latest update would only begin now.
func (f fleet) passAnHour(node, name string) {
	f.Helper()
	since := func(pod *corev1.Pod) string { return pod.Annotations[manifests.SinceAnnotation] }
	began := since(f.awaitPod(name, "timed", func(pod *corev1.Pod) bool { return since(pod) != "" }))
	f.nudge(name)
	f.catchUp(node)
	equal(f, "the recorded start", since(f.pod(name)), began)
	f.patchPod(name, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, manifests.SinceAnnotation, time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)))
}
