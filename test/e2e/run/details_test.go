package run

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/test/e2e"
)

// The informers of turbo share their pods, so client-go's check that nothing changes them is on throughout.
func TestDetailsAreSkippedOnlyWhereNobodyLooks(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	user.Env = []string{"KUBE_CACHE_MUTATION_DETECTOR=true"}
	user.Run(t, 0, "up", "--profile", "turbo", "--nodes", "2", "--pods", "0")
	user.Run(t, 0, "logs", "kube-apiserver").Says("Mutation detector is enabled")
	client := user.Client(t, "default")
	config := rest.CopyConfig(client.Config)
	config.UserAgent = "onlooker"
	onlooker := kubernetes.NewForConfigOrDie(config).CoreV1()

	deploy := func(t *testing.T, name string) {
		t.Helper()
		user.Run(t, 0, "up", "-f", e2e.File(t, "in.yaml", e2e.Deployment(name, 1, e2e.Container)))
	}
	podOf := func(name string) corev1.Pod {
		return e2e.Must(client.Typed.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + name}))(t).Items[0]
	}
	managers := func(name string) (all string, size int) {
		for _, entry := range podOf(name).ManagedFields {
			all, size = all+entry.Manager+"/"+entry.Subresource+" ", size+entry.Size()
		}
		return all, size
	}
	reasons := func(name string) (all []string) {
		for _, event := range e2e.Must(client.Typed.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{}))(t).Items {
			if strings.HasPrefix(event.InvolvedObject.Name, name) {
				all = append(all, event.Reason)
			}
		}
		slices.Sort(all)
		return all
	}
	awaitEvents := func(name string, want ...string) {
		t.Helper()
		e2e.Eventually(t, func() error { return says(fmt.Errorf("%v", reasons(name)), fmt.Sprint(want)) })
	}
	hasManagers := func(name, want string) {
		t.Helper()
		got, _ := managers(name)
		e2e.Equal(t, "the managers of "+name, got, want)
	}
	const both = "kube-controller-manager/ kwok/status "

	deploy(t, "small")
	hasManagers("small", both)
	awaitEvents("small", "ScalingReplicaSet", "Scheduled", "SuccessfulCreate")

	// This is what a command with a large plan does.
	state := e2e.Must(controlplane.Home{Dir: user.Home}.Open(controlplane.Ref{Name: "default"}))(t)
	defer e2e.Must(state.AllowSkipping(t.Context()))(t)()
	deploy(t, "unseen")
	hasManagers("unseen", "")
	t.Run("webhooks and server-side apply hold meanwhile", func(t *testing.T) { testApplyAndWebhooks(t, user) })
	t.Run("requests are timed meanwhile", func(t *testing.T) {
		metrics := e2e.Must(client.Typed.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context()))(t)
		const twice = ` ([2-9]|\d\d+)\n`
		for _, series := range []string{
			`apiserver_request_duration_seconds_count{.*resource="pods",scope="resource",subresource="binding",verb="POST".*}` + twice,
			`apiserver_request_sli_duration_seconds_count{.*resource="pods",scope="resource",subresource="binding",verb="POST".*}` + twice,
			`apiserver_request_sli_duration_seconds_count{.*resource="pods",scope="resource",subresource="",verb="POST".*}` + twice,
			`apiserver_admission_webhook_admission_duration_seconds_count{name="refused.example.com".*}` + twice,
			`scheduler_scheduling_attempt_duration_seconds_count{.*result="scheduled"}` + twice,
		} {
			e2e.Equal(t, series, regexp.MustCompile(series).Match(metrics), true)
		}
	})

	e2e.Must(onlooker.Events("default").List(t.Context(), metav1.ListOptions{}))(t)
	deploy(t, "described")
	hasManagers("described", "")
	awaitEvents("described", "ScalingReplicaSet", "Scheduled", "SuccessfulCreate")
	e2e.Equal(t, "earlier events", fmt.Sprint(reasons("unseen")), "[]")

	e2e.Must(onlooker.Pods("default").List(t.Context(), metav1.ListOptions{}))(t)
	defer e2e.Must(onlooker.Events("default").Watch(t.Context(), metav1.ListOptions{}))(t).Stop()
	deploy(t, "watched")
	hasManagers("watched", both)
	awaitEvents("watched", "Created", "Pulled", "ScalingReplicaSet", "Scheduled", "Started", "SuccessfulCreate")

	started := e2e.Must(onlooker.Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=Started"}))(t).Items[0]
	e2e.Equal(t, "the event's order beside the status", e2e.Must(resourceversion.CompareResourceVersion(started.ResourceVersion, podOf("watched").ResourceVersion))(t), -1)

	// A process under test must not find the earlier pods smaller than they are in production.
	user.Run(t, 0, "run", e2e.Scenario(t, "processes: [{name: idle, command: [sleep, '600'], serviceAccount: default/default}]\nsteps: [{name: nothing, exec: {command: ['true']}}]"), "--name", "default")
	hasManagers("unseen", both)
	_, restored := managers("unseen")
	if _, own := managers("small"); restored < own || restored > 2*own {
		t.Errorf("the restored fields have %d bytes, and a like pod's own have %d", restored, own)
	}
	user.Run(t, 0, "status")
}
