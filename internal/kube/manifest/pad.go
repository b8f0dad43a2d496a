package manifest

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Pad makes an object larger by about some bytes. They go where a real object of its kind has its
// bulk, so that a client that reads only metadata, or drops a Secret's data, is spared them.
func Pad(object *unstructured.Unstructured, bytes int) error {
	if bytes == 0 {
		return nil
	}
	filler := filler(bytes)
	switch object.GroupVersionKind().GroupKind().String() {
	case "Secret":
		return setIn(object, base64.StdEncoding.EncodeToString([]byte(filler)), "data", "scalesim-pad")
	case "ConfigMap":
		return setIn(object, filler, "data", "scalesim-pad")
	case "Pod":
		found, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "containers")
		if containers, _ := found.([]any); len(containers) > 0 {
			if container, ok := containers[0].(map[string]any); ok {
				variables, _ := container["env"].([]any)
				container["env"] = append(variables, map[string]any{"name": "SCALESIM_PAD", "value": filler})
				return nil
			}
		}
	}
	if err := setIn(object, filler, "metadata", "annotations", "scalesim/pad"); err != nil {
		return err
	}
	if validation.ValidateAnnotationsSize(object.GetAnnotations()) != nil {
		return fmt.Errorf("a %s is padded with an annotation, and those may have %d KiB in all", object.GetKind(), validation.TotalAnnotationSizeLimitB>>10)
	}
	return nil
}

// setIn takes a mapping that was written as null for an absent one.
func setIn(object *unstructured.Unstructured, value string, path ...string) error {
	parent := path[:len(path)-1]
	if found, _, _ := unstructured.NestedFieldNoCopy(object.Object, parent...); found == nil {
		unstructured.RemoveNestedField(object.Object, parent...)
	}
	return unstructured.SetNestedField(object.Object, value, path...)
}

// PadNode makes a node larger by about some bytes, in its list of images. No pod uses them, so they sway no scheduler.
func PadNode(node *corev1.Node, bytes int) {
	const prefix, nameLength = "scalesim.invalid/", 300
	for rest := filler(bytes); rest != ""; rest = rest[min(len(rest), nameLength):] {
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{prefix + rest[:min(len(rest), nameLength)]}})
	}
}

// filler is always the same letters, which compress no better than real data.
func filler(length int) string {
	letters, random := make([]byte, length), rand.NewPCG(1, 1)
	for i := range letters {
		letters[i] = 'a' + byte(random.Uint64()%26)
	}
	return string(letters)
}
