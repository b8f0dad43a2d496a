package run

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/controlplane/apicost"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/test/e2e"
)

const gadgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.example.com},
  spec: {group: example.com, scope: Cluster, names: {kind: Gadget, plural: gadgets},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`

// checkAnswers compares the server's account with what a client has received.
func checkAnswers(t *testing.T, admin *kube.Client) {
	ctx, config := t.Context(), rest.CopyConfig(admin.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "measured", Groups: []string{"system:masters"}}
	config.ContentType, config.AcceptContentTypes, config.DisableCompression = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf, false
	core := e2e.Must(kubernetes.NewForConfig(config))(t).CoreV1()
	e2e.Must(admin.Apply(ctx, e2e.Must(input.Parse("crd.yaml", []byte(gadgetCRD)))(t)[0].Unstructured))(t)
	if err := admin.AwaitCRD(ctx, "gadgets.example.com"); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a", "b", "c"} {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}}, Data: map[string][]byte{"key": make([]byte, 100_000)}}
		e2e.Must(admin.Typed.CoreV1().Secrets("default").Create(ctx, secret, metav1.CreateOptions{}))(t)
	}
	if err := apicost.Measure(ctx, admin, "measured"); err != nil {
		t.Fatal(err)
	}
	before := e2e.Must(apicost.Read(ctx, admin))(t)

	secrets := core.Secrets("default")
	listed := e2e.Must(core.RESTClient().Get().AbsPath("/api/v1/secrets").Param("labelSelector", "app").DoRaw(ctx))(t)
	e2e.Must(secrets.List(ctx, metav1.ListOptions{Limit: 2}))(t)
	e2e.Must(e2e.Must(metadata.NewForConfig(config))(t).Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace("default").
		List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=a"}))(t)
	// This is how an informer fills its cache. A bookmark follows the objects.
	watch := e2e.Must(secrets.Watch(ctx, metav1.ListOptions{
		LabelSelector: "app in (a,b)", SendInitialEvents: new(true), AllowWatchBookmarks: true, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}))(t)
	defer watch.Stop()
	for range 3 {
		<-watch.ResultChan()
	}
	stream := e2e.Must(core.RESTClient().Get().AbsPath("/api/v1/secrets").Param("watch", "true").Param("labelSelector", "app=c").
		SetHeader("Accept", runtime.ContentTypeJSON).Stream(ctx))(t)
	defer stream.Close()
	event := e2e.Must(bufio.NewReader(stream).ReadString('\n'))(t)

	e2e.Must(secrets.Update(ctx, e2e.Must(secrets.Get(ctx, "a", metav1.GetOptions{}))(t), metav1.UpdateOptions{}))(t)
	const patch = `{"metadata": {"labels": {"patched": "yes"}}}`
	custom := e2e.Must(dynamic.NewForConfig(config))(t)
	gadgets := custom.Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "gadgets"})
	gadget := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": map[string]any{"name": "one"}}}
	for range 3 {
		e2e.Must(secrets.Patch(ctx, "a", types.MergePatchType, []byte(patch), metav1.PatchOptions{}))(t)
		e2e.Must(gadgets.Apply(ctx, "one", gadget, metav1.ApplyOptions{FieldManager: "test"}))(t)
	}
	<-watch.ResultChan()
	e2e.Must(gadgets.List(ctx, metav1.ListOptions{}))(t)
	e2e.Must(custom.Resource(kube.CRDs).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=gadgets.example.com"}))(t)

	var got []string
	bytes := map[string]int{}
	for _, cost := range e2e.Must(apicost.Read(ctx, admin))(t).Since(before, func(k apicost.Key) string { return k.User }, nil) {
		for _, call := range cost.Calls {
			if call.Unchanged > 0 {
				got = append(got, fmt.Sprint(call.Verb, " ", call.Resource, " unchanged ", call.Unchanged))
			}
			for _, read := range call.Reads {
				got = append(got, fmt.Sprint(call.Verb, " ", call.Resource, " ", read.Query, " ", read.Count, read.Objects))
				bytes[read.LabelSelector] = int(read.Bytes)
			}
		}
		if cost.Client != "measured" && cost.Bytes > 0 {
			t.Errorf("%s was measured too", cost.Client)
		}
	}
	slices.Sort(got)
	e2e.Equal(t, "the reads and unchanged writes", strings.Join(got, "\n"), `list customresourcedefinitions.apiextensions.k8s.io {cluster  metadata.name=? false} 1 1
list gadgets.example.com {cluster   false} 1 1
list secrets {cluster app  false} 1 3
list secrets {namespace   false} 1 2
list secrets {namespace  metadata.name=? true} 1 1
patch gadgets.example.com unchanged 2
patch secrets unchanged 2
update secrets unchanged 1
watch secrets {cluster app=?  false} 1 1
watch secrets {namespace app in (?)  false} 1 3`)
	e2e.Equal(t, "the bytes of the list", bytes["app"], len(listed))
	e2e.Equal(t, "the bytes of the watch", bytes["app=?"], len(event))
}
