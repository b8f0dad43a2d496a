package installer

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/testing/testproxy"
)

// own applies objects with the user's label. Their dependents get none.
func (u *user) own(text string) {
	all := parse(text)
	for _, object := range all {
		object.SetLabels(with(object.GetLabels(), names.Owner, u.name))
	}
	apply(all)
}

const widgetCRD = `
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {group: example.com, scope: Namespaced,
  names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
`

const workloads = widgetCRD + `---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: shop}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: default}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: default},
  spec: {storageClassName: scalesim, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: default}, spec: {replicas: 20, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {tolerations: [{key: kwok.x-k8s.io/node, operator: Exists}], containers: [{name: c, image: c}]}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: shop}, spec: {replicas: 2, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {tolerations: [{key: kwok.x-k8s.io/node, operator: Exists}], containers: [{name: c, image: c}]}},
  volumeClaimTemplates: [{metadata: {name: d}, spec: {storageClassName: scalesim, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}
---
{apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: own}, spec: {resourceRef: {kind: Pod}, selector: {matchLabels: {never: never}}, next: {delete: true}}}
`

// The webhook's Service does not exist, so it refuses every deletion without a connection being made.
const blockingWebhook = `
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: guard}, webhooks: [{name: guard.example.com,
  admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {name: missing, namespace: shop}},
  rules: [{operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}]}]}`

func TestReleaseRemovesItsOwnAndSparesBystanders(t *testing.T) {
	testcluster.SkipIfShort(t)
	for _, controller := range []string{"alive", "dead"} {
		t.Run("controller "+controller, func(t *testing.T) {
			leavesNothing(t)
			bystanders(t, parse(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: bystander, namespace: default, labels: {scalesim/owner: up-2}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: bystander, namespace: default}, spec: {schedulerName: none, containers: [{name: c, image: c}]}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: default}, spec: {selector: {matchLabels: {app: agent}},
  template: {metadata: {labels: {app: agent}}, spec: {tolerations: [{operator: Exists}], containers: [{name: c, image: c}]}}}}`))
			u := newUser(t, "up").install(Options{})
			u.addNodes(2)
			u.own(workloads)
			awaitPods(t, "app", 24)
			u.own(`{apiVersion: v1, kind: Pod, metadata: {name: web-orphan, namespace: default}, spec: {nodeName: deleted, containers: [{name: c, image: c}]}}`)
			u.own(blockingWebhook)
			if controller == "dead" {
				u.kill()
			}

			var mu sync.Mutex
			var order []string
			u.client = testproxy.New(t, shared.Config, testproxy.Observe(func(r *testproxy.Request) {
				mu.Lock()
				defer mu.Unlock()
				if r.Verb == "delete" {
					order = append(order, r.Resource+"/"+r.Name)
				}
			})).Client
			check(u.release(t.Context()))
			last := -1
			for _, name := range []string{
				"validatingwebhookconfigurations/guard", "deployments/web", "namespaces/shop", "nodes/up-0", "leases/up-0",
				"stages/own", "stages/pod-delete", "clusterroles/scalesim-kwok", "customresourcedefinitions/" + stageCRD, "leases/scalesim-claim-0",
			} {
				at := slices.Index(order, name)
				if at <= last {
					t.Errorf("%s is out of order in %v", name, order)
				}
				last = at
			}
			for name := range snapshot("") {
				if strings.Contains(name, "scalesim") || strings.Contains(name, "web-") || strings.Contains(name, "PersistentVolume ") || strings.Contains(name, "up-") {
					t.Errorf("%s was still there when Release returned", name)
				}
			}
		})
	}
}

// Nothing confirms that a pod on a deleted node has stopped, and only its
// ReplicaSet, which the garbage collector may remove at any moment, says whose it is.
func TestReleaseRemovesPodsOnAVanishedNodeWhoeverIsFirst(t *testing.T) {
	leavesNothing(t)
	u := newUser(t, "up").install(Options{})
	deployment := func(name, namespace, selector string) string {
		return fmt.Sprintf(`
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: %s}, spec: {selector: {matchLabels: {stranded: %[1]s}},
  template: {metadata: {labels: {stranded: %[1]s}}, spec: {nodeName: vanished, nodeSelector: {%[3]s}, containers: [{name: c, image: c}]}}}}`,
			name, namespace, selector)
	}
	u.own(`{apiVersion: v1, kind: Namespace, metadata: {name: stranded}}` + deployment("raced", "default", "") +
		deployment("in-own-namespace", "stranded", "") + deployment("confined", "default", names.Owner+": up"))
	eventually(t, "the pods", func() bool { return len(listPods("stranded")) == 3 })
	collected := func(name string) {
		eventually(t, "the garbage collector", func() bool {
			return !slices.ContainsFunc(listPods("stranded="+name), func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil })
		})
	}
	for name, namespace := range map[string]string{"in-own-namespace": "stranded", "confined": "default"} {
		check(client.Typed.AppsV1().Deployments(namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
		collected(name)
	}

	var deleted sync.Map
	u.client = testproxy.New(t, shared.Config, func(w http.ResponseWriter, r *testproxy.Request, forward func(http.ResponseWriter)) {
		if r.Verb == "delete" && r.Resource == "deployments" {
			forward(httptest.NewRecorder())
			collected(r.Name)
		} else if r.Verb == "delete" && r.Resource == "pods" {
			deleted.Store(r.Name, true)
		}
		forward(w)
	}).Client
	pods := listPods("stranded")
	check(u.release(t.Context()))
	for _, pod := range pods {
		if _, ok := deleted.Load(pod.Name); !ok {
			t.Errorf("%s was left to Kubernetes, which takes a minute over it", pod.Name)
		}
	}
}

func TestReleaseReportsFinalizersAndFinishesLater(t *testing.T) {
	leavesNothing(t)
	u := newUser(t, "up").install(Options{})
	u.addNodes(1)
	u.own(`
{apiVersion: v1, kind: Namespace, metadata: {name: held}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: held, namespace: held, finalizers: [example.com/keep]}}`)
	check(client.Typed.CoreV1().Namespaces().Delete(t.Context(), "held", metav1.DeleteOptions{}))
	eventually(t, "the namespace's conditions", func() bool {
		return len(must(client.Typed.CoreV1().Namespaces().Get(t.Context(), "held", metav1.GetOptions{})).Status.Conditions) > 0
	})
	impatient := must(newTeardown(t.Context(), client, printer(nil)))
	impatient.patience = 500 * time.Millisecond
	wantError(t, impatient.removeOwned(t.Context(), u.name, nil),
		"ConfigMap held/held: held by the finalizer example.com/keep", "Namespace held: ", "NamespaceFinalizersRemaining")
	if left := snapshot(names.Owner); len(left) != 2 {
		t.Errorf("want only the two stuck objects, have %v", left)
	}
	must(client.Typed.CoreV1().ConfigMaps("held").Patch(t.Context(), "held", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{}))
}

func TestReleaseToleratesABrokenAPIAndSparesForeignStages(t *testing.T) {
	leavesNothing(t)
	u := newUser(t, "up").install(Options{})
	u.addNodes(1)
	bystanders(t, parse(`{apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: theirs},
  spec: {resourceRef: {kind: Pod}, selector: {matchLabels: {never: never}}, next: {delete: true}}}`+widgetCRD))
	var asked atomic.Bool
	u.client = testproxy.New(t, shared.Config, testproxy.Only(func(r *testproxy.Request) bool { return strings.HasPrefix(r.URL.Path, "/apis/example.com/") },
		func(w http.ResponseWriter, _ *testproxy.Request, _ func(http.ResponseWriter)) {
			asked.Store(true)
			testproxy.Fail(w, apierrors.NewServiceUnavailable("the aggregated API is down"))
		})).Client
	check(u.release(t.Context()))
	if left := snapshot(sharedLabel); len(left) != 1 || left["CustomResourceDefinition "+stageCRD] == "" || !asked.Load() || !u.said("example.com") {
		t.Errorf("want only the CRD and a note of the broken API, have %v and %s", left, &u.output)
	}
}

func TestANamespaceAndCRDInUsePassToTheOtherUser(t *testing.T) {
	leavesNothing(t)
	first, second := newUser(t, "first").install(Options{Transient: true}), newUser(t, "second").install(Options{Transient: true})
	first.own(`{apiVersion: v1, kind: Namespace, metadata: {name: common}}` + widgetCRD)
	second.own(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: common}}`)
	check(first.release(t.Context()))
	if theirs := snapshot(names.Owner + "=second"); len(theirs) != 3 {
		t.Errorf("the second user has %v", theirs)
	}
}

func TestKilledRunIsSweptWhateverItsClockSaid(t *testing.T) {
	leavesNothing(t)
	killed, slow, kept := newUser(t, "killed"), newUser(t, "slow"), newUser(t, "kept")
	for _, u := range []*user{killed, slow, kept} {
		u.install(Options{Transient: true}).addNodes(1)
		u.addPods(1)
		u.Close()
	}
	renew := func(u *user, seconds int32, skew time.Duration) {
		check(u.claim.update(t.Context(), func(lease *coordinationv1.Lease) {
			lease.Spec.LeaseDurationSeconds, lease.Spec.RenewTime = &seconds, new(metav1.NewMicroTime(time.Now().Add(skew)))
		}))
	}
	renew(kept, 1, 0)
	check(kept.Keep(t.Context()))
	renew(slow, 3600, -24*time.Hour)
	killed.kill()
	renew(killed, 1, 24*time.Hour)
	eventually(t, "the claim to expire", func() bool { return must(Inspect(t.Context(), client)).Users[0].Expired })

	newUser(t, "next").install(Options{Transient: true})
	if left := snapshot(names.Owner + "=killed"); len(left) > 0 || len(must(Inspect(t.Context(), client)).Users) != 3 {
		t.Errorf("the killed run left %v, or its claim", left)
	}
	if others := snapshot(names.Owner); len(others) != 4 {
		t.Errorf("the other runs have %v", others)
	}
	wantError(t, killed.Keep(t.Context()), "expired")
}

func TestLockOfAKilledProcess(t *testing.T) {
	leavesNothing(t)
	leave := func(seconds int32) {
		must(leases(client).Create(t.Context(), &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: lockName},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("killed/x"), LeaseDurationSeconds: &seconds},
		}, metav1.CreateOptions{}))
	}
	leave(3600)
	waiting := newUser(t, "waiting")
	installed := background(t, func(ctx context.Context) error { return waiting.tryInstall(ctx, Options{}) })
	eventually(t, "a note on the lock", func() bool { return waiting.said("Waiting for killed") })
	if made := snapshot(sharedLabel); len(made) > 0 {
		t.Errorf("made %v without the lock", made)
	}
	check(Release(t.Context(), client, ReleaseOptions{Owner: "killed", Dead: true}))
	check(installed())

	leave(1)
	waiting.install(Options{})
}
