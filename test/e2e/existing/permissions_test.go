package existing

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/testing/testproxy"
	"github.com/scalesim/scalesim/test/e2e"
)

var missingPermission = regexp.MustCompile(`no permission for ([^.:]+)\.?(\S*): ([a-z, ]*[a-z])(?: \(in (\S+)\))?\n`)

// grant gives the user "limited" each permission that text says is missing.
func grant(t *testing.T, client *kube.Client, text string) {
	t.Helper()
	for i, match := range missingPermission.FindAllStringSubmatch(text, -1) {
		kind := "Role"
		if match[4] == "" {
			kind = "ClusterRole"
		}
		e2e.Apply(t, client, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]s, metadata: {name: limited-%[2]d, namespace: %[3]s},
  rules: [{resources: [%[4]s], apiGroups: ["%[5]s"], verbs: [%[6]s]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]sBinding, metadata: {name: limited-%[2]d, namespace: %[3]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: limited-%[2]d}, subjects: [{kind: User, name: limited}]}`,
			kind, i, cmp.Or(match[4], `""`), match[1], match[2], match[3]))
	}
}

func TestPermissions(t *testing.T) {
	t.Parallel()
	run := onOneCluster(t)
	run("those that are asked for are enough", func(t *testing.T, c *testcluster.Cluster, user *e2e.User) {
		limited := rest.CopyConfig(c.Config)
		limited.Impersonate.UserName = "limited"
		kubeconfig := testproxy.New(t, limited).Kubeconfig
		args := []string{"run", "--kubeconfig", kubeconfig, webScenario(t, `- {name: fail, failNodes: {count: 1}, wait: false}
- {name: heal, healNodes: {target: fail}}
- {name: drain, drain: {count: 1}}
- {name: crash, crashPods: {count: 1}}
- {name: remove, delete: {target: deploy}}`)}
		// The rest are those that the docs say are not checked.
		grant(t, c.Client, user.Run(t, 3, args...).Text()+`
no permission for clusterroles.rbac.authorization.k8s.io: escalate, bind
no permission for deployments.apps: get, list, watch, create, patch, delete
no permission for pods/eviction: create
no permission for pods: get
no permission for pods/status: update
`)
		user.Run(t, 0, args...)
		user.Run(t, 0, "up", "--kubeconfig", kubeconfig, "--nodes", "2", "--pods", "3")
		user.Run(t, 0, "status", "--kubeconfig", kubeconfig)
		user.Run(t, 0, "down", "--kubeconfig", kubeconfig)
	})
	run("an owner that cannot be watched is named", func(t *testing.T, c *testcluster.Cluster, user *e2e.User) {
		listsAll := func(r *testproxy.Request) bool {
			return r.Resource == "replicasets" && r.URL.Query().Get("labelSelector") == ""
		}
		proxy := testproxy.New(t, c.Config, testproxy.Only(listsAll, func(w http.ResponseWriter, _ *testproxy.Request, _ func(http.ResponseWriter)) {
			testproxy.Fail(w, apierrors.NewForbidden(schema.GroupResource{Resource: "replicasets"}, "", http.ErrNotSupported))
		}))
		scenario := e2e.Scenario(t, "nodes: [{name: pool, count: 1}]\nsteps: [{name: deploy, timeout: 5s, apply: {object: "+e2e.Deployment("web", 1, e2e.Container)+"}}]")
		warnings := strings.Join(user.Run(t, 1, "run", scenario, "--kubeconfig", proxy.Kubeconfig).Result().Warnings, "\n")
		e2e.Equal(t, "a warning in "+warnings, strings.Contains(warnings, "pods of a ReplicaSet are not counted"), true)
	})
}
