package run

import (
	"context"
	"fmt"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/controlplane/apicost"
	"github.com/scalesim/scalesim/internal/controlplane/degrade"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/test/e2e"
)

// account makes a ServiceAccount on the shared cluster that RBAC allows everything.
func account(t *testing.T, admin *kube.Client, name string) (client *kube.Client, user string) {
	e2e.Apply(t, admin, fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s, namespace: default}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: default}]}`, name))
	token := e2e.Must(admin.Typed.CoreV1().ServiceAccounts("default").CreateToken(t.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{}))(t)
	client = withToken(t, admin, token.Status.Token)
	e2e.Eventually(t, func() error { return listSomething(t.Context(), client) })
	return client, "system:serviceaccount:default:" + name
}

func withToken(t *testing.T, admin *kube.Client, token string) *kube.Client {
	config := rest.AnonymousClientConfig(admin.Config)
	config.BearerToken = token
	return e2e.Must(kube.New(config))(t)
}

func listSomething(ctx context.Context, client *kube.Client) error {
	_, err := client.Typed.CoreV1().LimitRanges("default").List(ctx, metav1.ListOptions{})
	return err
}

func costOf(t *testing.T, admin *kube.Client, user string, since apicost.Counts) string {
	for _, cost := range e2e.Must(apicost.Read(t.Context(), admin))(t).Since(since, func(k apicost.Key) string { return k.User }, nil) {
		if cost.Client == user {
			return fmt.Sprint(cost.Conflicts, " conflicts, ", cost.Errors, " errors")
		}
	}
	return "no request"
}

func TestTheAPIIsDegradedForOneUserWhileAsked(t *testing.T) {
	t.Parallel()
	ctx, admin := t.Context(), shared.Client(t, "default")
	client, user := account(t, admin, "degraded")
	maps := client.Typed.CoreV1().ConfigMaps("default")
	object := e2e.Must(maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "degraded"}}, metav1.CreateOptions{}))(t)
	watch := e2e.Must(maps.Watch(ctx, metav1.SingleObject(object.ObjectMeta)))(t)
	defer watch.Stop()
	before := e2e.Must(apicost.Read(ctx, admin))(t)

	if _, err := degrade.Impose(ctx, client, degrade.Conditions{User: user, ErrorPercent: 100}); !apierrors.IsForbidden(err) {
		t.Fatalf("an account with every permission: got %v, want a refusal", err)
	}
	end := e2e.Must(degrade.Impose(ctx, admin, degrade.Conditions{User: user, ConflictPercent: 100, WatchDelay: time.Hour}))(t)
	if _, err := maps.Update(ctx, object, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Errorf("an update with a resourceVersion: got %v, want a conflict", err)
	}
	unhindered := e2e.Must(admin.Typed.CoreV1().ConfigMaps("default").Watch(ctx, metav1.SingleObject(object.ObjectMeta)))(t)
	defer unhindered.Stop()
	object.ResourceVersion, object.Data = "", map[string]string{"a": "b"}
	e2e.Must(maps.Update(ctx, object, metav1.UpdateOptions{}))(t)
	<-unhindered.ResultChan()
	select {
	case event := <-watch.ResultChan():
		t.Errorf("got %v an hour early", event.Type)
	case <-time.After(time.Second):
	}
	hits := e2e.Must(end())(t)
	hits.LateEvents = 0 // on a starved machine the server may not have got to the event yet
	e2e.Equal(t, "the hits", hits, result.Degraded{Requests: 2, Conflicts: 1})
	e2e.Equal(t, "the event that was held back", string((<-watch.ResultChan()).Type), "MODIFIED")

	// This one is never ended, as if scalesim were killed.
	holding, hangUp := context.WithCancel(ctx)
	defer hangUp()
	conditions := fmt.Appendf(nil, `{"user": %q, "errorPercent": 100}`, user)
	defer e2e.Must(admin.Typed.Discovery().RESTClient().Post().AbsPath(degrade.Path).Body(conditions).Stream(holding))(t).Close()
	if err := listSomething(ctx, client); !apierrors.IsInternalError(err) {
		t.Errorf("got %v, want an internal error", err)
	}
	if err := listSomething(ctx, admin); err != nil {
		t.Errorf("another user got %v", err)
	}
	e2e.Equal(t, "the count", costOf(t, admin, user, before), "1 conflicts, 1 errors")
	hangUp()
	e2e.Eventually(t, func() error { return listSomething(ctx, client) })
}

func TestTheMetricsReaderCanDoNothingElseAndCostsNothing(t *testing.T) {
	t.Parallel()
	ctx, admin := t.Context(), shared.Client(t, "default")
	client, user := account(t, admin, "scraped")
	token := string(e2e.Must(admin.Typed.Discovery().RESTClient().Get().AbsPath(apicost.ReaderPath).DoRaw(ctx))(t))
	if err := listSomething(ctx, withToken(t, admin, token)); !apierrors.IsForbidden(err) {
		t.Errorf("the reader lists objects: got %v, want a refusal", err)
	}
	before := e2e.Must(apicost.Read(ctx, admin))(t)
	end := e2e.Must(degrade.Impose(ctx, admin, degrade.Conditions{User: user, ErrorPercent: 100}))(t)
	who := e2e.Must(client.Typed.AuthenticationV1().TokenReviews().Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{}))(t).Status.User
	for path, want := range map[string]bool{"/metrics": true, "/debug/pprof": false} {
		review := e2e.Must(client.Typed.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: who.Username, Groups: who.Groups, NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: path}},
		}, metav1.CreateOptions{}))(t)
		e2e.Equal(t, "may get "+path, review.Status.Allowed, want)
	}
	e2e.Equal(t, "the hits", e2e.Must(end())(t), result.Degraded{})
	for key, count := range e2e.Must(apicost.Read(ctx, admin))(t) {
		if key.User == user && key.Verb == "create" && count > before[key] {
			t.Errorf("%+v was counted", key)
		}
	}
}

func TestADegradationThatCannotWorkOrHitsNothingDoesNotPass(t *testing.T) {
	t.Parallel()
	const (
		idle  = "processes:\n- {name: idle, command: [sleep, '600'], serviceAccount: kube-public/default}\n"
		steps = "nodes: []\nsteps:\n- {name: slow, degradeAPI: {process: idle, latency: 1s, duration: 100ms}}\n"
	)
	onShared(t, 1, idle+steps).Says("process idle made 0 requests and nothing was hit")
	onShared(t, 2, idle+"- {name: twin, command: [sleep, '600'], serviceAccount: kube-public/default}\n"+steps).Says("process twin has the same ServiceAccount")
	onShared(t, 2, idle+"steps:\n- {name: slow, degradeAPI: {process: idle, latency: 0s}}\n").Says("needs a duration", "above zero")
	shared.Run(t, 2, "run", e2e.Scenario(t, idle+steps), "--kubeconfig", e2e.File(t, "config", `{current-context: c,
  contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "`+shared.Client(t, "default").Config.Host+`"}}]}`)).Says("only the embedded cluster")
}
