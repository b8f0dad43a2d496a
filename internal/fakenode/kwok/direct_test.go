package kwok

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/kwok/pkg/utils/gotpl"
	"sigs.k8s.io/kwok/pkg/utils/lifecycle"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/fakenode/stage"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/manifests"
)

func anyPod(t *rapid.T) *corev1.Pod {
	chance := func(name string) bool { return rapid.IntRange(0, 3).Draw(t, name) == 3 }
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "p", Namespace: "n", UID: "8f14e45f-ceea-467f-a0e6-b2f1c9d3a7e1", ResourceVersion: "7", Generation: rapid.Int64Range(0, 2).Draw(t, "generation"),
			Labels: map[string]string{"app": "web"}, Annotations: map[string]string{"example.com/note": "x"},
		},
		Spec: podSpec("node"),
	}
	pod.Spec.RestartPolicy = rapid.SampledFrom([]corev1.RestartPolicy{"Always", "OnFailure", "Never"}).Draw(t, "policy")
	pod.Status.Phase = rapid.SampledFrom([]corev1.PodPhase{"Pending", "Running", "Pending", "Succeeded", "Failed"}).Draw(t, "phase")
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}}
	if pod.Status.Phase != corev1.PodPending {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type: corev1.PodReady, Status: rapid.SampledFrom([]corev1.ConditionStatus{"True", "False"}).Draw(t, "ready"),
		})
		container := corev1.ContainerStatus{Name: "app", Image: pod.Spec.Containers[0].Image, Ready: !chance("crashed"), Resources: &corev1.ResourceRequirements{}}
		pod.Status.StartTime, pod.Status.ObservedGeneration = new(metav1.Unix(1_699_999_990, 0)), rapid.Int64Range(0, 1).Draw(t, "observed")
		if chance("image") {
			container.Image = "example.com/app:0"
		}
		switch {
		case container.Ready:
			container.State.Running = &corev1.ContainerStateRunning{StartedAt: *pod.Status.StartTime}
		case rapid.Bool().Draw(t, "backs off"):
			container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
		default:
			container.State.Terminated = &corev1.ContainerStateTerminated{ExitCode: rapid.Int32Range(0, 2).Draw(t, "code")}
		}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{container}
	}
	for _, annotation := range [][2]string{{names.RunTime, "1s"}, {names.ExitCode, "2"}, {names.ReadinessGates, names.Honor}, {"pod-ready.stage.kwok.x-k8s.io/delay", "1s"}} {
		if chance(annotation[0]) {
			pod.Annotations[annotation[0]] = annotation[1]
		}
	}
	if chance("sized") {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("100m")}
	}
	if chance("deadline") {
		pod.Spec.ActiveDeadlineSeconds = new(rapid.SampledFrom([]int64{5, 50}).Draw(t, "seconds"))
	}
	if chance("rule") {
		pod.Spec.Containers[0].RestartPolicyRules = []corev1.ContainerRestartRule{{
			Action: "RestartAllContainers", ExitCodes: &corev1.ContainerRestartRuleOnExitCodes{Operator: "In", Values: []int32{2}},
		}}
	}
	if chance("second") {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "aide", Image: "a"})
	}
	if chance("unmarked") {
		pod.Spec.NodeSelector = nil
	}
	if chance("job") {
		pod.OwnerReferences, pod.Finalizers = []metav1.OwnerReference{{Kind: "Job"}}, []string{"batch.kubernetes.io/job-tracking"}
	}
	if chance("deleted") {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.Unix(1, 0)), new(rapid.SampledFrom([]int64{0, 30}).Draw(t, "grace"))
	}
	if chance("gate") {
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/gate"}}
	}
	if chance("init") {
		pod.Spec.InitContainers = []corev1.Container{
			{Name: "init", Image: "i"}, {Name: "side", Image: "s", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
		}
	}
	return pod
}

// TestShortcutsAgreeWithTheStages checks settled, trimForBundledStages, setRunning
// and setStopped against what upstream's engine makes of the bundled stages.
func TestShortcutsAgreeWithTheStages(t *testing.T) {
	bundled, err := bundledStages()
	if err != nil {
		t.Fatal(err)
	}
	var podStages lifecycle.Lifecycle
	for _, name := range slices.Sorted(maps.Keys(bundled)) {
		if definition := bundled[name]; definition.Spec.ResourceRef == stage.Pods && definition.Annotations == nil {
			compiled, err := stage.Compile(t.Context(), definition)
			if err != nil {
				t.Fatal(err)
			}
			podStages = append(podStages, compiled)
		}
	}
	now := metav1.Unix(1_700_000_000, 0)
	hostIPs, podIPs := []string{"192.0.2.1", "2001:db8::1"}, []string{"100.64.0.1"}
	renderer := gotpl.NewRenderer(gotpl.FuncMap{
		"Now":         func() string { return now.Format(time.RFC3339) },
		"Version":     func() string { return manifests.LocalVersion },
		"NodeIPsWith": func(string) []string { return hostIPs },
		"PodIPsWith":  func(string, bool, string, string, string) []string { return podIPs },
	})
	// outcomes maps each stage that may win to the patch that it sends.
	outcomes := func(pod *corev1.Pod) map[string]string {
		possible, err := podStages.ListAllPossible(t.Context(), &lifecycle.Event{Labels: pod.Labels, Annotations: pod.Annotations, Data: pod})
		if err != nil {
			t.Fatal(err)
		}
		patches := map[string]string{}
		for _, stage := range possible {
			patches[stage.Name()] = ""
			if _, err := stage.DoSteps(0, nil, pod, renderer, nil, func() error { return nil }, func(patch *lifecycle.Patch) error {
				patches[stage.Name()] = string(patch.Data)
				return nil
			}, nil); err != nil {
				t.Fatal(err)
			}
		}
		return patches
	}

	shortcuts, stops := 0, 0
	for seed := range 1000 {
		pod := rapid.Custom(anyPod).Example(seed)
		want := outcomes(pod)
		if len(want) > 1 {
			t.Fatalf("stages %v compete for %+v", slices.Sorted(maps.Keys(want)), pod)
		}
		if settled(pod) && len(want) > 0 {
			t.Fatalf("%v matches the settled pod %+v", want, pod)
		}
		trimmed := pod.DeepCopy()
		trimForBundledStages(trimmed)
		if diff := cmp.Diff(want, outcomes(trimmed)); diff != "" {
			t.Fatalf("trimming %+v changes the outcome:\n%s", pod, diff)
		}
		if plain(pod) {
			shortcuts++
			var patched corev1.Pod
			if err := json.Unmarshal([]byte(want[readyStage]), &patched); err != nil {
				t.Fatalf("pod-ready does not win for the plain pod %+v: %v", pod, err)
			}
			setAddresses(pod, hostIPs, podIPs)
			setRunning(pod, now)
			if diff := cmp.Diff(patched.Status, pod.Status); diff != "" {
				t.Fatalf("the shortcut differs from pod-ready:\n%s", diff)
			}
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &now, new(int64(30))
			want = outcomes(pod)
		}
		if stopsPlainly(pod) && !finished(pod) {
			stops++
			patched := pod.DeepCopy()
			patched.Status = corev1.PodStatus{StartTime: pod.Status.StartTime}
			if err := json.Unmarshal([]byte(slices.Collect(maps.Values(want))[0]), patched); err != nil {
				t.Fatal(err)
			}
			setStopped(pod, stopCode(pod), now)
			setAddresses(patched, hostIPs, podIPs)
			setAddresses(pod, hostIPs, podIPs)
			if diff := cmp.Diff(patched.Status, pod.Status, cmpopts.EquateEmpty()); diff != "" {
				t.Fatalf("the shortcut differs from %v:\n%s", slices.Collect(maps.Keys(want)), diff)
			}
		}
	}
	if shortcuts < 10 || stops < 10 {
		t.Errorf("%d pods were started by a shortcut, and %d stopped", shortcuts, stops)
	}
}

// TestStockKWOKHoldsTheSamePods checks the hold stage against kubelet.MayStray and setWaiting.
func TestStockKWOKHoldsTheSamePods(t *testing.T) {
	bundled, err := bundledStages()
	if err != nil {
		t.Fatal(err)
	}
	hold, err := stage.Compile(t.Context(), bundled["scalesim-pod-hold"])
	if err != nil {
		t.Fatal(err)
	}
	now := metav1.Unix(1_700_000_000, 0)
	renderer := gotpl.NewRenderer(gotpl.FuncMap{
		"Now":        func() string { return now.Format(time.RFC3339) },
		"NodeIPWith": func(string) string { return "240.0.0.1" }, "NodeIPsWith": func(string) []string { return nil },
		"PodIPsWith": func(string, bool, string, string, string) []string { return []string{"100.64.0.1"} },
	})
	held := map[bool]int{}
	for seed := range 1000 {
		pod := rapid.Custom(anyTolerantPod).Example(seed)
		matched, err := lifecycle.Lifecycle{hold}.Match(t.Context(), &lifecycle.Event{Data: pod})
		want := kubelet.MayStray(&pod.ObjectMeta, &pod.Spec)
		if err != nil || (matched != nil) != want {
			t.Fatalf("the stage's match is %v (%v), but the predicate says %v of %+v", matched != nil, err, want, pod)
		}
		held[want]++
		if !want {
			continue
		}
		var patched corev1.Pod
		if _, err := hold.DoSteps(0, nil, pod, renderer, nil, nil, func(patch *lifecycle.Patch) error { return json.Unmarshal(patch.Data, &patched) }, nil); err != nil {
			t.Fatal(err)
		}
		setWaiting(pod, &corev1.ContainerStateWaiting{Reason: kubelet.StrayReason, Message: kubelet.StrayMessage}, 0, now)
		if diff := cmp.Diff(patched.Status, pod.Status); diff != "" {
			t.Fatal(diff)
		}
	}
	if held[true] < 50 || held[false] < 50 {
		t.Errorf("pods held or not: %v", held)
	}
}

func anyTolerantPod(t *rapid.T) *corev1.Pod {
	key := rapid.SampledFrom([]string{"app", "type", "zone", corev1.LabelHostname, names.Nudge, names.Pool, names.KWOKNode, "a.stage.kwok.x-k8s.io/delay"})
	value := rapid.SampledFrom([]string{"a", "kwok", "scalesim-a-0"})
	pairs := rapid.MapOfN(key, value, 0, 1)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: pairs.Draw(t, "labels"), Annotations: pairs.Draw(t, "annotations")},
		Spec:       podSpec("scalesim-a-0"), Status: corev1.PodStatus{Phase: corev1.PodPending},
	}
	pod.Spec.NodeSelector = pairs.Draw(t, "selector")
	if rapid.Bool().Draw(t, "init") {
		pod.Spec.InitContainers = []corev1.Container{{Name: "side", Image: "s", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}, {Name: "init", Image: "i"}}
	}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: rapid.SampledFrom([]string{"ReplicaSet", "Job", "DaemonSet"}).Draw(t, "owner")}}
	pod.Spec.Tolerations = rapid.SliceOfN(rapid.SampledFrom([]corev1.Toleration{
		{Operator: "Exists"}, {Operator: "Exists", Effect: "NoSchedule"}, {Operator: "Exists", Effect: "NoExecute"}, {Key: names.KWOKNode}, {Key: "gpu", Operator: "Exists"},
	}), 1, 2).Draw(t, "tolerations")
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{
		Key: key.Draw(t, "key"), Values: rapid.SliceOfN(value, 0, 2).Draw(t, "values"),
		Operator: rapid.SampledFrom([]corev1.NodeSelectorOperator{"In", "NotIn", "Exists", "DoesNotExist"}).Draw(t, "operator"),
	}}}
	pod.Spec.Affinity = rapid.SampledFrom([]*corev1.Affinity{
		nil, {},
		{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}}},
		{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Preference: term}}}},
	}).Draw(t, "affinity")
	return pod
}
