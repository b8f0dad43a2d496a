package installer

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/testing/testkubelet"
	"github.com/scalesim/scalesim/manifests"
)

func kwokPod(fields string) corev1.Pod {
	var pod corev1.Pod
	check(yaml.Unmarshal([]byte(`{metadata: {uid: a}, spec: {nodeName: real, containers: [{name: sidecar}, {name: kwok, image: kwok}]}}`), &pod))
	check(yaml.Unmarshal([]byte("{"+fields+"}"), &pod))
	return pod
}

func withContainer(fields string) string {
	return "status: {containerStatuses: [{name: kwok, " + fields + "}]}"
}

func TestEnded(t *testing.T) {
	const running = "restartCount: 1, state: {running: {}}"
	before := kwokPod(withContainer(running))
	for fields, want := range map[string]string{
		withContainer(running): "",
		withContainer(running + "}, {name: sidecar, restartCount: 9"):                                                                    "",
		"metadata: {uid: b}, " + withContainer(running):                                                                                  "was deleted or replaced",
		"metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}, " + withContainer(running):                                               "was deleted or replaced",
		"status: {conditions: [{type: DisruptionTarget, status: 'True', reason: Drain, message: why}]}":                                  "was evicted (Drain): why",
		withContainer("restartCount: 1, state: {terminated: {exitCode: 137, reason: OOMKilled, message: log}}"):                          "exited with status 137 (OOMKilled)",
		withContainer(`restartCount: 2, state: {running: {}}, lastState: {terminated: {exitCode: 1, reason: Error, message: "a\nb\n"}}`): "exited with status 1 (Error): b",
		withContainer("restartCount: 2, state: {running: {}}"):                                                                           "has a new container",
	} {
		if got := ended(&before, []corev1.Pod{kwokPod(fields)}); got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestDiagnosePod(t *testing.T) {
	for _, test := range []struct {
		fields, says string
		patience     time.Duration
	}{
		{"spec: {nodeName: ''}, status: {conditions: [{type: PodScheduled, status: 'False', message: '1 Insufficient cpu. preemption: not eligible'}]}", "Insufficient cpu; make room", refusedPatience},
		{"status: {phase: Failed, reason: OutOfcpu, message: full}", "(OutOfcpu): full", refusedPatience},
		{withContainer("state: {waiting: {reason: ErrImagePull, message: not found}}"), "ErrImagePull: not found", refusedPatience},
		{withContainer("state: {waiting: {reason: ContainerCreating}}"), "on real", startPatience},
		{withContainer("state: {terminated: {exitCode: 1, message: once}}"), "once", silentPatience},
		{withContainer("restartCount: 1, state: {waiting: {}}, lastState: {terminated: {exitCode: 0}}"), "keeps exiting at once, with status 0", 0},
		{withContainer("restartCount: 5, state: {terminated: {exitCode: 2, startedAt: '2026-01-01T00:00:00Z', finishedAt: '2026-01-02T00:00:00Z'}}"), "status 2", silentPatience},
	} {
		if why, patience := diagnosePod(new(kwokPod(test.fields))); !strings.Contains(why, test.says) || patience != test.patience {
			t.Errorf("%s: got %q and %s", test.fields, why, patience)
		}
	}
}

func TestNoManifestPreempts(t *testing.T) {
	edited := strings.NewReplacer("preemptionPolicy: Never", "", "priorityClassName: scalesim-kwok", "priorityClassName: system-node-critical").Replace(string(manifests.KWOK()))
	for _, b := range []*bundle{must(loadBundle(nil, nil)), must(loadBundle(upstream("kwok"), nil)), must(loadBundle(parse(edited), nil))} {
		pod, policies := shardDeployment(b.deployment, 0, kwok.Config{}).Spec.Template.Spec, []any{}
		for _, object := range b.companions {
			if object.GetKind() == "PriorityClass" && object.GetName() == pod.PriorityClassName {
				policies = append(policies, object.Object["preemptionPolicy"])
			}
		}
		if len(policies) != 1 || policies[0] != "Never" || *pod.PreemptionPolicy != corev1.PreemptNever {
			t.Errorf("the pod has the class %s, whose policies are %v", pod.PriorityClassName, policies)
		}
	}
}

func TestRestartIsNoticed(t *testing.T) {
	leavesNothing(t)
	kubelet := testkubelet.Start(t, client)
	options := Options{LeaseSeconds: 4, Stages: upstream("stage/fast")}
	u := newUser(t, "up").install(options)
	u.addNodes(2)
	u.addPods(2)
	check(u.Verify(t.Context()))

	ctx, stop := u.Supervise(t.Context())
	defer stop()
	kubelet.Crash()
	if err := u.Verify(t.Context()); !errors.Is(err, ErrRestarted) {
		t.Errorf("just after a crash, Verify says %v", err)
	}
	eventually(t, "the restart to end the context", func() bool { return errors.Is(context.Cause(ctx), ErrRestarted) })

	// Where no pod tells of it, the lease does.
	u.in.proven.deployments, u.in.proven.pods = nil, nil
	wantError(t, u.Verify(t.Context()), "KWOK restarted", "took over from")

	u.install(options)
	if got, want := holder(nodeLease(u.nodeName(1))), u.in.proven.holders[0]; got != want {
		t.Errorf("the install ended while %s, and not %s, held a node", got, want)
	}
	u.addPods(2)
	wantDistinctAddresses(t)
}
