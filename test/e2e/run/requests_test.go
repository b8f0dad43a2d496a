package run

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/apicost"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/test/e2e"
)

func TestRequestsAreCountedBesideAnAuditLog(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	ctx, log := t.Context(), filepath.Join(t.TempDir(), "audit.log")
	policy := e2e.File(t, "policy.yaml", `apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- {level: None, resources: [{resources: [configmaps], resourceNames: [audited]}]}
- {level: Request, verbs: [create], namespaces: [default], resources: [{resources: [configmaps]}], omitStages: [RequestReceived]}`)
	c := e2e.Must(testcluster.Start(ctx, controlplane.Settings{Flags: map[string]map[string]string{
		"kube-apiserver": {"audit-log-path": log, "audit-policy-file": policy},
	}}))(t)
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Error(err)
		}
	})
	config := rest.CopyConfig(c.Client.Config)
	config.UserAgent = "counted/1"
	admin := e2e.Must(kubernetes.NewForConfig(config))(t)
	config.Impersonate.UserName = "nobody"
	nobody := e2e.Must(kubernetes.NewForConfig(config))(t)

	e2e.Must(apicost.Read(ctx, c.Client))(t)
	// A rule that names an object never matches its creation, so this one is logged.
	e2e.Must(admin.CoreV1().ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "audited"}}, metav1.CreateOptions{}))(t)
	e2e.Must(admin.CoreV1().ConfigMaps("default").Get(ctx, "audited", metav1.GetOptions{}))(t)
	for _, path := range []string{"/apis", "/apis/apps/v1", "/openapi/v3", apicost.Path} {
		e2e.Must(admin.RESTClient().Get().AbsPath(path).DoRaw(ctx))(t)
	}
	for _, path := range []string{"/metrics", "/api/v1/secrets"} {
		if _, err := nobody.RESTClient().Get().AbsPath(path).DoRaw(ctx); !apierrors.IsForbidden(err) {
			t.Fatalf("%s: got %v, want a refusal", path, err)
		}
	}
	want := []string{
		"1 create configmaps 201 false", "1 get /metrics 403 false", "1 get /openapi 200 false",
		"1 get configmaps 200 false", "1 list secrets 403 true", "2 get /apis 200 false",
	}
	// A request is counted once it has been answered.
	e2e.Eventually(t, func() error {
		var got []string
		for key, count := range e2e.Must(apicost.Read(ctx, c.Client))(t) {
			if key.Agent == "counted" {
				got = append(got, fmt.Sprintf("%d %s %s %d %t", count, key.Verb, key.Resource, key.Code, key.Denied))
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("counted %q, want %q", got, want)
		}
		return nil
	})

	var logged []string
	for line := range strings.Lines(string(e2e.Must(os.ReadFile(log))(t))) {
		var event auditv1.Event
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatal(err)
		}
		if event.UserAgent == config.UserAgent {
			logged = append(logged, fmt.Sprint(event.Verb, " ", event.Level, " ", event.Stage))
		}
	}
	e2e.Equal(t, "the audit log", strings.Join(logged, ", "), "create Request ResponseComplete")
	t.Run("answers are measured", func(t *testing.T) { checkAnswers(t, c.Client) })
}
