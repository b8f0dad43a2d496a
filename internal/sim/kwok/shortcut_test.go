package kwok

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/kwok/pkg/utils/gotpl"
	"sigs.k8s.io/kwok/pkg/utils/lifecycle"

	"github.com/scalesim/scalesim/internal/labels"
	"github.com/scalesim/scalesim/internal/sim/stage"
)

func anyPod(t *rapid.T) *corev1.Pod {
	chance := func(name string) bool { return rapid.IntRange(0, 3).Draw(t, name) == 3 }
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "p", Namespace: "n", UID: "8f14e45f-ceea-467f-a0e6-b2f1c9d3a7e1", ResourceVersion: "7",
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
		container := corev1.ContainerStatus{Name: "app", Ready: !chance("crashed")}
		if !container.Ready {
			container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
		}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{container}
	}
	for _, annotation := range [][2]string{{labels.RunTime, "1s"}, {labels.ExitCode, "2"}, {labels.ReadinessGates, labels.Honor}} {
		if chance(annotation[0]) {
			pod.Annotations[annotation[0]] = annotation[1]
		}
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

// TestShortcutsAgreeWithTheStages checks settled, trimForBundledStages and
// setRunning against what upstream's engine makes of the bundled stages.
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

	shortcuts := 0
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
			setRunning(pod, hostIPs, podIPs, now)
			if diff := cmp.Diff(patched.Status, pod.Status); diff != "" {
				t.Fatalf("the shortcut differs from pod-ready:\n%s", diff)
			}
		}
	}
	if shortcuts == 0 {
		t.Error("no pod was plain")
	}
}
