package server

import (
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube"
)

// Neither the control plane nor scalesim and its KWOK make any use of details.
var (
	ownUsers  = []string{user.APIServerUser, controlplane.UserOf(controlplane.ControllerManager), controlplane.UserOf(controlplane.Scheduler)}
	ownAgents = []string{kube.FieldManager, controlplane.KWOK}
)

// noticeOnlookers has the cluster keep a detail from the first request of another client that could show it.
func noticeOnlookers(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		if caller, known := request.UserFrom(r.Context()); known && !slices.Contains(ownUsers, caller.GetName()) && !slices.Contains(ownAgents, r.UserAgent()) {
			for _, detail := range detailsShownBy(info) {
				if err := detail.Want("."); err != nil {
					http.Error(w, err.Error(), http.StatusInternalServerError)
					return
				}
			}
		}
		api.ServeHTTP(w, r)
	})
}

func detailsShownBy(info *request.RequestInfo) []controlplane.Detail {
	switch info.APIGroup + "/" + info.Resource {
	case "/pods":
		return []controlplane.Detail{controlplane.ManagedFields}
	case "coordination.k8s.io/leases":
		if info.Namespace == corev1.NamespaceAll || info.Namespace == corev1.NamespaceNodeLease {
			return []controlplane.Detail{controlplane.ManagedFields}
		}
	case "/events", "events.k8s.io/events":
		switch info.Verb {
		case "get", "list":
			return []controlplane.Detail{controlplane.NormalEvents}
		case "watch": // as tools do that time pods by their events
			return []controlplane.Detail{controlplane.NormalEvents, controlplane.KubeletEvents}
		}
	}
	return nil
}
