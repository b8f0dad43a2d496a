package engine

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// listenForSilence asks each second for something that has to come from etcd, and looks at the local processes.
func (r *Runner) listenForSilence(ctx context.Context) {
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		r.observer.Append(0, timeline.Silence{})
		_, err := kube.Get(ctx, r.env.Client.Typed.CoreV1().Namespaces().Get, metav1.NamespaceDefault)
		if kube.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
			r.stop(fmt.Errorf("the cluster stopped answering: %w", err))
		}
		r.observer.Append(0, timeline.Silence{Over: true})
	}, time.Second)
	go wait.Until(r.lookForFrozen, time.Second, ctx.Done())
}

func (r *Runner) lookForFrozen() {
	for _, component := range r.env.Components() {
		name, frozen := component.Name, component.Frozen()
		if name == proc.Host {
			name += " (the API server, etcd and the other components)"
		}
		if was, _ := r.frozen.Swap(name, frozen); frozen || was == true {
			r.observer.Append(0, timeline.Silence{Component: name, Over: !frozen})
		}
	}
}
