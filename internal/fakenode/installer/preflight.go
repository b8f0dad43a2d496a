package installer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/kube"
)

const reachTimeout = 8 * time.Second

var oldestServer = utilversion.MajorMinor(1, 27)

// reach returns the server's version, or fails within seconds.
func reach(ctx context.Context, c *kube.Client) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, reachTimeout, fmt.Errorf("no answer in %s", reachTimeout))
	defer cancel()
	var version string
	again := func(err error) bool { return kube.Transient(err) && !errors.Is(err, syscall.ECONNREFUSED) }
	err := kube.RetryWhile(ctx, 0, again, func() (err error) {
		version, err = c.Version(ctx)
		return err
	})
	if apierrors.IsUnauthorized(err) {
		return "", fmt.Errorf("the cluster at %s refused the credentials: %w", c.Config.Host, err)
	} else if err != nil {
		return "", fmt.Errorf("cannot reach the cluster at %s: %w", c.Config.Host, err)
	}
	return version, nil
}

// preflight reports every problem at once, before anything is written.
func (in *install) preflight(ctx context.Context) error {
	var problems []string
	// A server built without linker flags calls itself v0.0.0.
	if v, err := utilversion.ParseGeneric(in.result.ServerVersion); err == nil && v.Major() > 0 && v.LessThan(oldestServer) {
		problems = append(problems, fmt.Sprintf("Kubernetes %s is too old: scalesim needs %s or newer", in.result.ServerVersion, oldestServer))
	}
	nodes, surveyErr := listRealNodes(ctx, in.client)
	in.realNode = slices.ContainsFunc(nodes, func(node corev1.Node) bool { return kubelet.NodeReady(&node) })
	missing, err := missingPermissions(ctx, in.client, permissions(in.mode(false), in.bundle))
	if err != nil {
		problems = append(problems, fmt.Sprintf("permissions cannot be checked: %v", err))
	}
	problems = append(problems, missing...)
	if surveyErr != nil && len(problems) == 0 {
		return surveyErr
	}
	if len(problems) > 0 {
		return fmt.Errorf("the cluster at %s cannot be used:\n  %s", in.client.Config.Host, strings.Join(problems, "\n  "))
	}
	in.warnOfSideEffects(ctx, nodes)
	return in.warnOfRisks(ctx, nodes)
}

// permission is some verbs on a resource, which is written as kubectl takes it.
type permission struct {
	resource, namespace, verbs string
}

// permissions lists what installing, running fake nodes and tearing down need.
// Server-side apply needs both create and patch.
func permissions(mode Mode, b *bundle) []permission {
	const manage = "get list create patch delete"
	home := b.deployment.Namespace
	needed := []permission{
		{"customresourcedefinitions.apiextensions.k8s.io", "", manage},
		{"stages.kwok.x-k8s.io", "", manage},
		{"clusterroles.rbac.authorization.k8s.io", "", manage},
		{"clusterrolebindings.rbac.authorization.k8s.io", "", manage},
		{"nodes", "", manage + " watch update"},
		{"pods", "", "list watch delete"},
		{"pods", namespace, "get create patch"},
		{"namespaces", "", manage},
		{"deployments.apps", "", "list"},
		{"replicasets.apps", "", "list watch"},
		{"serviceaccounts", "", "get"},
		{"serviceaccounts", namespace, manage},
		{"configmaps", namespace, manage},
		{"leases.coordination.k8s.io", namespace, "get list create update delete"},
		{"leases.coordination.k8s.io", corev1.NamespaceNodeLease, "get list watch update patch delete"},
	}
	for _, object := range b.stages {
		if object.GetKind() == "StorageClass" {
			needed = append(needed, permission{"storageclasses.storage.k8s.io", "", manage}, permission{"persistentvolumes", "", "list delete"})
			break
		}
	}
	if mode == InCluster {
		return append(needed, permission{"deployments.apps", home, "get create patch delete"}, permission{"replicasets.apps", home, "delete"},
			permission{"priorityclasses.scheduling.k8s.io", "", manage})
	}
	return append(needed, permission{"serviceaccounts/token", home, "create"})
}

func missingPermissions(ctx context.Context, c *kube.Client, needed []permission) ([]string, error) {
	var mu sync.Mutex
	denied := map[string]bool{}
	err := each(ctx, needed, func(ctx context.Context, p permission) error {
		name, subresource, _ := strings.Cut(p.resource, "/")
		name, group, _ := strings.Cut(name, ".")
		var verbs []string
		for verb := range strings.FieldsSeq(p.verbs) {
			review, err := kube.Create(ctx, c.Typed.AuthorizationV1().SelfSubjectAccessReviews().Create, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
					Verb: verb, Group: group, Resource: name, Subresource: subresource, Namespace: p.namespace,
				}},
			})
			if err != nil {
				return err
			}
			if !review.Status.Allowed {
				verbs = append(verbs, verb)
			}
		}
		if len(verbs) > 0 {
			line := fmt.Sprintf("no permission for %s: %s", p.resource, strings.Join(verbs, ", "))
			if p.namespace != "" {
				line += " (in " + p.namespace + ")"
			}
			mu.Lock()
			defer mu.Unlock()
			denied[line] = true
		}
		return nil
	})
	return slices.Sorted(maps.Keys(denied)), err
}
