package components

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/scalesim/scalesim/internal/cluster/direct"
)

// sharePods has the watches of every typed client in this process decode each version of a pod once.
func sharePods() {
	types := scheme.Codecs.SupportedMediaTypes()
	for i := range types {
		if types[i].MediaType == runtime.ContentTypeProtobuf {
			types[i].Serializer = direct.SharePods(types[i].Serializer)
		}
	}
}
