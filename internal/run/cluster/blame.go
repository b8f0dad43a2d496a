package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const knativeHint = "scalesim keeps pods off real nodes with a node selector and a toleration. For Knative to accept them, set " +
	"kubernetes.podspec-nodeselector and kubernetes.podspec-tolerations to enabled in its ConfigMap config-features"

// Blame decides whose fault a refused write is: the input's, the system under
// test's (quota and admission), or else the environment's.
func Blame(ctx context.Context, source string, err error) error {
	if err == nil || ctx.Err() != nil {
		return CauseOr(ctx, err)
	}
	text := err.Error()
	contains := func(part string) bool { return strings.Contains(text, part) }
	unauthorized := apierrors.IsForbidden(err) && contains(`User "`) && (contains(" cannot ") || contains("escalat")) ||
		contains("is attempting to grant RBAC permissions")
	notServed, _ := errors.AsType[*kube.NotServedError](err)
	switch {
	case unauthorized:
	case apierrors.IsForbidden(err), contains("admission webhook"), contains("failed calling webhook"),
		contains("ValidatingAdmissionPolicy"):
		refusal := outcome.Failf("the API server refused a request")
		refusal.Causes = []result.Cause{{Count: 1, Kind: "never created", Message: source + ": " + text}}
		if contains("serving.knative.dev") && contains("must not set the field") && (contains(".nodeSelector") || contains(".tolerations")) {
			refusal.Hint = knativeHint
		}
		return refusal
	case notServed != nil:
		return outcome.BadInput("%s: %w: %s", source, err, notServed.Advice)
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err),
		contains("failed to create typed patch object"):
		return outcome.BadInput("%s: %w", source, err)
	}
	return fmt.Errorf("%s: %w", source, err)
}

// CauseOr prefers the reason that ctx ended to the errors that followed from it.
func CauseOr(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
