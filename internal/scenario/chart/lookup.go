package chart

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// Lookup is the arguments of the template function. With no name it asks for a list.
type Lookup struct{ APIVersion, Kind, Namespace, Name string }

// query is a worker's question: a lookup or else, since only the worker knows a chart's name, a release's revision.
type query struct {
	Lookup  Lookup
	Release ID
}

// reply is its answer.
type reply struct {
	JSON     string
	Revision int
}

// answer asks the cluster each question once, so that all of a command's charts see the same.
func (r *Renderer) answer(q query, cluster Cluster, past *Past) (a reply, err error) {
	if q.Release != (ID{}) {
		installed := false
		if past != nil && past.Revision != nil {
			a.Revision = past.Revision(q.Release)
		} else if cluster.Installed != nil {
			installed, err = cluster.Installed(q.Release)
		}
		if installed {
			a.Revision = 1 // nothing counts them, so that one more up changes nothing
		}
		return a, err
	}
	l := q.Lookup
	found, asked := r.live[l]
	if !asked && cluster.Lookup != nil {
		if found, err = cluster.Lookup(l); err != nil {
			return a, err
		}
		r.live[l] = found
	}
	byName := map[[2]string]map[string]any{}
	for _, object := range found {
		byName[[2]string{object.GetNamespace(), object.GetName()}] = object.Object
	}
	if past != nil && past.Objects != nil {
		for _, object := range past.Objects() {
			if stored := l.stored(object, cmp.Or(cluster.Namespace, metav1.NamespaceDefault)); stored != nil {
				byName[[2]string{stored.GetNamespace(), stored.GetName()}] = stored.Object
			}
		}
	}
	items := []map[string]any{}
	for _, name := range slices.SortedFunc(maps.Keys(byName), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		items = append(items, byName[name])
	}
	result := map[string]any{}
	if l.Name == "" {
		result = map[string]any{"apiVersion": l.APIVersion, "kind": l.Kind + "List", "metadata": result, "items": items}
	} else if len(items) > 0 {
		result = items[0]
	}
	data, err := json.Marshal(result)
	return reply{JSON: string(data)}, err
}

// stored is an object as the cluster will have it, or nil if the lookup is not for it.
func (l Lookup) stored(object input.Object, namespace string) *unstructured.Unstructured {
	if namespace = cmp.Or(object.GetNamespace(), namespace); slices.Contains(input.ClusterScoped, l.Kind) {
		namespace = ""
	}
	if object.GroupVersionKind().GroupKind() != schema.FromAPIVersionAndKind(l.APIVersion, l.Kind).GroupKind() ||
		object.GetName() == "" || l.Name != "" && l.Name != object.GetName() || l.Namespace != "" && namespace != "" && l.Namespace != namespace {
		return nil
	}
	stored := object.DeepCopy()
	stored.SetNamespace(namespace)
	if plain, _ := stored.Object["stringData"].(map[string]any); l.Kind == "Secret" && plain != nil {
		data, _ := stored.Object["data"].(map[string]any)
		merged := map[string]any{}
		maps.Copy(merged, data)
		for key, value := range plain {
			text, _ := value.(string)
			merged[key] = base64.StdEncoding.EncodeToString([]byte(text))
		}
		stored.Object["data"] = merged
		delete(stored.Object, "stringData")
	}
	return stored
}
