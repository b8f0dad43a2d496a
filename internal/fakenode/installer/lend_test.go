package installer

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/names"
)

// replacePodReady installs a user whose own pod-ready starts no pod, not even the canary's.
func (u *user) replacePodReady(o Options) *user {
	o.OwnStages = []string{"pod-ready", "not-installed"}
	u.install(o)
	apply(parse(`{apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: pod-ready, labels: {` + names.Owner + `: ` + u.name + `}},
  spec: {resourceRef: {apiGroup: v1, kind: Pod}, selector: {matchLabels: {matches: nothing}}, next: {statusTemplate: "phase: Running"}}}`))
	return u
}

func podReady() string {
	stage := must(client.Dynamic.Resource(stageResource).Get(context.Background(), "pod-ready", metav1.GetOptions{}))
	return *storedStage(stage)
}

func TestAUsersStageReplacesTheInstalledOneUntilTheyLeave(t *testing.T) {
	leavesNothing(t)
	host := newUser(t, "host").install(Options{})
	host.addNodes(1)
	bundled := podReady()

	guest := newUser(t, "guest").replacePodReady(Options{})
	own := podReady()
	guest.replacePodReady(Options{})
	host.install(Options{})
	if own == bundled || podReady() != own {
		t.Errorf("the user's Stage is not in place: %s", podReady())
	}
	wantError(t, newUser(t, "rival").tryInstall(t.Context(), Options{OwnStages: []string{"pod-ready"}}), "guest has replaced the Stage pod-ready")

	check(guest.release(t.Context()))
	if diff := cmp.Diff(bundled, podReady()); diff != "" {
		t.Errorf("the installed Stage is not back:\n%s", diff)
	}
	host.addPods(1)
}

func TestTheStageThatComesBackIsOfTheLatestInstall(t *testing.T) {
	leavesNothing(t)
	stages := upstream("stage/fast")
	host := newUser(t, "host").install(Options{Stages: stages})
	wanted := podReady()
	host.install(Options{})
	guest := newUser(t, "guest").replacePodReady(Options{})
	host.install(Options{Stages: stages})
	check(guest.release(t.Context()))
	if diff := cmp.Diff(wanted, podReady()); diff != "" {
		t.Error(diff)
	}
}
