package lifecycle

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// upSettings lays what `up` was asked for over what the cluster has.
func (s *session) upSettings(events *bool) (controlplane.Settings, error) {
	settings := s.state.Settings
	settings.Profile = cmp.Or(s.Profile, settings.Profile, controlplane.Fast)
	if events != nil {
		settings.Events = *events
	}
	if s.state.Created {
		settings.KubernetesVersion = s.KubernetesVersion
	} else if s.KubernetesVersion != "" && s.KubernetesVersion != settings.Release() {
		// Another release may not read what this one has stored.
		return settings, outcome.BadInput("cluster %q is Kubernetes %s and cannot change its version: remove it with `%s`, or use another --name",
			s.state.Name, settings.Release(), s.Command("down"))
	}
	return settings, nil
}

// checkSettings refuses a run that wants a version or events from a cluster that is not its to configure.
func (t Target) checkSettings(wanted scenario.Cluster, host *controlplane.Cluster) error {
	release, err := controlplane.ParseRelease(cmp.Or(t.KubernetesVersion, wanted.KubernetesVersion))
	switch {
	case err != nil:
		return err
	case t.Existing != nil && (release != "" || wanted.Events):
		return errors.New("cluster.kubernetesVersion and cluster.events configure the embedded cluster: leave out --kubeconfig and --context")
	case (t.Existing != nil || host != nil) && wanted.NodeStartDelay != 0:
		return errors.New("cluster.nodeStartDelay needs a cluster of the run's own: leave out --name, --kubeconfig and --context")
	case host != nil && release != "" && release != host.Settings.Release():
		return fmt.Errorf("cluster %q is Kubernetes %s, not %s", t.Name, host.Settings.Release(), release)
	case host != nil && wanted.Events && !host.Settings.Events:
		return fmt.Errorf("the scenario sets cluster.events: turn them on with `%s`, or leave out --name", t.Command("up --events"))
	}
	return nil
}

// requestScoring has the embedded scheduler score as upstream's does for as
// long as a plan runs whose verdict can depend on where pods land.
func (s *session) requestScoring(plan *scenario.Plan) (release func(), err error) {
	plane := s.controlPlane()
	if plane == nil || !dependsOnPlacement(plan) {
		return func() {}, nil
	}
	release, err = plane.RequestFullScoring()
	if errors.Is(err, controlplane.ErrFixedScoring) {
		s.Progress.Warn(fmt.Sprintf("%v: make it anew with `%s` and `%s`", err, s.Command("down"), s.Command("up")))
		return func() {}, nil
	}
	return release, err
}

func dependsOnPlacement(plan *scenario.Plan) (depends bool) {
	scenario.Walk(plan.Steps, func(step scenario.Step) {
		depends = depends || len(step.Expect.Placement) > 0 || step.Traits.Has(scenario.Fault|scenario.PicksNodes)
	})
	return depends
}
