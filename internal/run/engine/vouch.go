package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// sync is the freshness barrier: afterwards the world has all that happened before it.
func (s *Step) sync() error {
	began := s.Now()
	if err := s.runner.observer.Sync(s.outer); err != nil {
		return causeOr(s.outer, s.runner.pulse.explain(s.began, s.Now(), err))
	}
	s.synced = began
	return nil
}

// vouchFor lets a verdict stand only if it was made on a current view of a
// control plane that was working. Otherwise the environment has failed.
func (s *Step) vouchFor(verdict error) error {
	r := s.runner
	failure, failed := errors.AsType[*outcome.Failure](verdict)
	if verdict != nil && (!failed || failure.Step != "") {
		return verdict
	}
	// A verdict that a deadline brought about needs checking all the more.
	if _, late := errors.AsType[*outcome.Deadline](context.Cause(s.outer)); late {
		s.outer = context.WithoutCancel(s.outer)
	}
	if s.synced < s.ended && s.outer.Err() == nil {
		if err := s.sync(); err != nil && (s.outer.Err() == nil || verdict == nil) {
			return err
		}
	}
	r.lookForFrozen()
	silence, who := r.pulse.longest(s.began, s.Now())
	if !judge.Disturbs(silence, s.ended-s.began) {
		return verdict
	}
	hung := fmt.Sprintf("%s did not answer for %s during step %s", who, silence.Round(time.Second), s.Result.Name)
	switch {
	case failed:
		return fmt.Errorf("%s, so this says nothing of the workloads: %s", hung, failure.Error())
	case s.Spec.Traits.Has(scenario.Throughout):
		return fmt.Errorf("%s, so nothing shows that its expectations held", hung)
	}
	r.unreliable("%s", hung)
	return nil
}

const (
	pulseInterval = time.Second
	// maxSilence is how long the control plane may give no answer before the run ends.
	maxSilence = 45 * time.Second
	apiServer  = "the API server or etcd"
)

// pulse records when parts of the control plane gave no answer. Watches retry in
// silence, so a wait would otherwise blame the pods for it.
type pulse struct {
	mu sync.Mutex
	// since holds when each part that is silent now fell so.
	since map[string]time.Duration
	past  []silence
}

type silence struct {
	who      string
	from, to time.Duration
}

func (p *pulse) note(who string, silent bool, now time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	from, was := p.since[who]
	switch {
	case silent && !was:
		if p.since == nil {
			p.since = map[string]time.Duration{}
		}
		p.since[who] = now
	case !silent && was:
		delete(p.since, who)
		if now-from >= pulseInterval {
			p.past = append(p.past, silence{who, from, now})
		}
	}
}

// longest finds the longest silence between two times. A frozen component is
// preferred to the API server's silence that follows from it.
func (p *pulse) longest(from, now time.Duration) (longest time.Duration, who string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := slices.Clone(p.past)
	for part, since := range p.since {
		all = append(all, silence{part, since, now})
	}
	for _, s := range all {
		length := s.to - max(s.from, from)
		if length > 0 && (who == "" || who == apiServer || s.who != apiServer && length > longest) {
			who = s.who
		}
		longest = max(longest, length)
	}
	return longest, who
}

// explain adds to an error which component is frozen, if one is.
func (p *pulse) explain(from, now time.Duration, err error) error {
	if _, who := p.longest(from, now); who != "" && who != apiServer {
		return fmt.Errorf("%w: %s does not answer", err, who)
	}
	return err
}

func (r *Runner) lookForFrozen() {
	for _, component := range r.cluster.Components() {
		who := component.Name
		if who == proc.Host {
			who += " (the API server, etcd and the other components)"
		}
		r.pulse.note(who+", which is frozen,", component.Frozen(), r.observer.Now())
	}
}

// takePulse asks for something that has to come from etcd, and looks at the local processes.
func (r *Runner) takePulse(ctx context.Context) {
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		r.pulse.note(apiServer, true, r.observer.Now())
		err := kube.Retry(ctx, func() error {
			_, err := r.cluster.Client.Typed.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
			return err
		})
		if kube.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
			r.stop(fmt.Errorf("the cluster stopped answering: %w", err))
		}
		r.pulse.note(apiServer, false, r.observer.Now())
	}, pulseInterval)
	wait.UntilWithContext(ctx, func(context.Context) {
		r.lookForFrozen()
		if length, who := r.pulse.longest(0, r.observer.Now()); length > maxSilence {
			r.stop(fmt.Errorf("the cluster stopped answering: %s has been silent for %s", who, length.Round(time.Second)))
		}
	}, pulseInterval)
}
