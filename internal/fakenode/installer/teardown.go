package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/scalesim/scalesim/internal/kube"
)

const (
	// removalPatience is how long a teardown waits without anything going. It
	// exceeds a pod's default grace period.
	removalPatience = 45 * time.Second
	// shortPatience applies once something is known to be stuck.
	shortPatience = 8 * time.Second
)

// teardown deletes objects and waits until they are gone.
type teardown struct {
	client   *kube.Client
	progress func(string, ...any)
	patience time.Duration
	// force is ReleaseOptions.Force.
	force bool
	kinds []kube.Resource
	// namespaces are searched one by one where the cluster as a whole may not be.
	namespaces []string
	unlistable sets.Set[schema.GroupVersionResource]

	mu sync.Mutex
	// refused holds why the server would not delete an object.
	refused map[types.UID]error
}

func newTeardown(ctx context.Context, c *kube.Client, progress func(string, ...any)) (*teardown, error) {
	kinds, broken, err := c.Kinds(ctx)
	if err != nil {
		return nil, err
	}
	if len(broken) > 0 {
		progress("Skipping APIs that do not answer: %s", abridge(broken))
	}
	// Events are served twice, and the core group's are enough.
	kinds = slices.DeleteFunc(kinds, func(kind kube.Resource) bool { return kind.Group == "events.k8s.io" })
	return &teardown{
		client: c, progress: progress, patience: removalPatience, kinds: kinds, namespaces: []string{namespace, metav1.NamespaceDefault},
		unlistable: sets.New[schema.GroupVersionResource](), refused: map[types.UID]error{},
	}, nil
}

// delete asks once for each item's deletion. It names the UID, so an object
// that somebody has since made under the same name is safe. A refusal is only
// noted: it may pass, as when a webhook has just been removed.
func (t *teardown) delete(ctx context.Context, items []item) error {
	return each(ctx, items, func(ctx context.Context, i item) error {
		options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
		if i.UID != "" {
			options.Preconditions = &metav1.Preconditions{UID: &i.UID}
		}
		if i.force {
			options.GracePeriodSeconds = new(int64(0))
		}
		if i.DeletionTimestamp != nil && (!i.force || i.DeletionGracePeriodSeconds == nil || *i.DeletionGracePeriodSeconds == 0) {
			return nil
		}
		err := kube.RetryWhile(ctx, 2*time.Second, kube.Transient, func() error {
			return t.client.Metadata.Resource(i.kind.GroupVersionResource).Namespace(i.Namespace).Delete(ctx, i.Name, options)
		})
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.refused, i.UID)
		if kube.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			t.refused[i.UID] = err
		}
		return context.Cause(ctx)
	})
}

// stuckError lists what would not go, and why.
type stuckError struct {
	what  string
	lines []string
}

func (e *stuckError) Error() string {
	return fmt.Sprintf("%s remain:\n  %s", e.what, strings.Join(e.lines, "\n  "))
}

// drain deletes whatever remaining returns until that is nothing. It gives up
// when the count has not reached a new low for t.patience, which also bounds a
// fight with a controller that makes the objects again.
func (t *teardown) drain(ctx context.Context, what string, remaining func() ([]item, error)) error {
	var items []item
	start := time.Now()
	fewest, progressed, stripped := -1, start, start
	for round := 0; ; round++ {
		latest, err := remaining()
		if ctx.Err() != nil {
			break
		}
		items = latest
		if err != nil || len(items) == 0 {
			return err
		}
		if fewest < 0 || len(items) < fewest {
			fewest, progressed = len(items), time.Now()
		} else if time.Since(progressed) > t.patience {
			t.patience = min(t.patience, shortPatience)
			return t.stuck(ctx, what, items)
		} else if t.force && min(time.Since(progressed), time.Since(stripped)) > finalizerPatience {
			if err := t.stripFinalizers(ctx, items); err != nil {
				return err
			}
			stripped = time.Now()
		}
		if round == 0 {
			t.progress("Removing %s", what)
		}
		if t.delete(ctx, items) != nil {
			break
		}
		if round == 0 {
			progressed = time.Now()
		} else if kube.Sleep(ctx, min(10*time.Millisecond+time.Since(start)/10, time.Second)) != nil {
			break
		}
	}
	if len(items) == 0 {
		return fmt.Errorf("remove %s: %w", what, context.Cause(ctx))
	}
	return fmt.Errorf("%w: %w", context.Cause(ctx), t.stuck(ctx, what, items))
}

func (t *teardown) stuck(ctx context.Context, what string, items []item) error {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	byReason := map[string][]string{}
	for _, i := range items {
		reason := t.whyStuck(ctx, i)
		byReason[reason] = append(byReason[reason], i.String())
	}
	var lines []string
	for reason, names := range byReason {
		slices.Sort(names)
		lines = append(lines, abridge(names)+": "+reason)
	}
	slices.Sort(lines)
	if most := 10; len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and others, for %d more reasons", len(lines)-most))
	}
	return &stuckError{what, lines}
}

func (t *teardown) whyStuck(ctx context.Context, i item) string {
	switch {
	case t.refused[i.UID] != nil:
		return fmt.Sprintf("the deletion was refused: %v", t.refused[i.UID])
	case i.DeletionTimestamp == nil:
		return "not deleted yet, or made again by a controller"
	case len(i.Finalizers) > 0:
		return "held by the finalizer " + strings.Join(i.Finalizers, ", ") + ", which scalesim never strips"
	case i.kind.Kind == "Pod":
		return "its node has not confirmed that it stopped"
	case i.kind.Kind == "Namespace":
		var messages []string
		if ns, err := t.client.Typed.CoreV1().Namespaces().Get(ctx, i.Name, metav1.GetOptions{}); err == nil {
			for _, condition := range ns.Status.Conditions {
				if condition.Status == corev1.ConditionTrue {
					messages = append(messages, fmt.Sprintf("%s: %s", condition.Type, condition.Message))
				}
			}
		}
		if len(messages) > 0 {
			return strings.Join(messages, "; ")
		}
	}
	return "still terminating"
}

// drainLabelled removes the objects of some kinds that match a selector.
func (t *teardown) drainLabelled(ctx context.Context, what string, kinds []kube.Resource, selector string) error {
	return t.drain(ctx, what, func() ([]item, error) { return t.find(ctx, kinds, selector) })
}

// removeParts removes parts of the shared installation, one after another. The
// controller's pods carry the label too, so it is really gone afterwards.
func (t *teardown) removeParts(ctx context.Context, parts ...string) error {
	for _, part := range parts {
		selector := sharedLabel + "=" + part
		found, err := t.find(ctx, t.kinds, selector)
		if err != nil {
			return err
		}
		kinds := kindsOf(found)
		if part == partController && len(found) > 0 && !slices.Contains(kinds, podKind) {
			kinds = append(kinds, podKind)
		}
		if err := t.drainLabelled(ctx, "KWOK's "+part+" objects", kinds, selector); err != nil {
			return err
		}
	}
	return nil
}

func kindsOf(items []item) []kube.Resource {
	kinds := sets.New[kube.Resource]()
	for _, i := range items {
		kinds.Insert(i.kind)
	}
	return kinds.UnsortedList()
}

// finalizerPatience is how long a forced teardown leaves a live controller to remove its own finalizer.
const finalizerPatience = 2 * time.Second

// stripFinalizers frees the deleted items, and the deleted objects of the namespaces and CRDs among them.
func (t *teardown) stripFinalizers(ctx context.Context, items []item) error {
	own, namespaces, definitions := sets.New[types.UID](), sets.New[string](), sets.New[string]()
	for _, i := range items {
		switch {
		case i.kind.Group == kube.CRDs.Group:
			// Its own finalizer stays, as that is what deletes its objects.
			definitions.Insert(i.Name)
			continue
		case phaseOf(i.kind) == phaseNamespaces:
			namespaces.Insert(i.Name)
		}
		own.Insert(i.UID)
	}
	all, err := t.find(ctx, t.kinds, "")
	if err != nil {
		return err
	}
	held := slices.DeleteFunc(all, func(i item) bool {
		doomed := own.Has(i.UID) || namespaces.Has(i.Namespace) || definitions.Has(i.kind.GroupResource().String())
		return !doomed || i.DeletionTimestamp == nil || len(i.Finalizers) == 0
	})
	return each(ctx, held, func(ctx context.Context, i item) error {
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"finalizers":null}}`, i.UID)
		// What this fails to free is reported as stuck.
		_, _ = t.client.Metadata.Resource(i.kind.GroupVersionResource).Namespace(i.Namespace).Patch(ctx, i.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return context.Cause(ctx)
	})
}
