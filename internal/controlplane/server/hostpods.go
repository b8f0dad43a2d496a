package server

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/scalesim/scalesim/internal/controlplane/server/direct"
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

// shareStoredPods does for the API server's watch cache what sharePods does between siblings in informers.
func shareStoredPods(codec runtime.Codec) runtime.Codec {
	return runtime.NewCodec(codec, direct.ShareWithSiblings(codec, func(pod *core.Pod) string { return string(pod.Status.Phase) }))
}
