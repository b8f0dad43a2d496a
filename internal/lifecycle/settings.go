package lifecycle

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// upSettings lays what `up` was asked for over what the cluster has.
func (s *session) upSettings(events *bool) (controlplane.Settings, error) {
	had := s.state.Settings
	settings, release := had, cmp.Or(s.KubernetesVersion, strings.TrimPrefix(s.configSettings().KubernetesVersion, "v"))
	if s.Config != nil {
		settings = s.configSettings()
		settings.KubernetesVersion, settings.OwnsAllNodes = had.KubernetesVersion, settings.OwnsAllNodes || had.OwnsAllNodes
	}
	config := cmp.Or(s.Config, &scenario.Plan{})
	byDefault, _ := s.profileFor(config)
	settings.Profile = cmp.Or(s.Profile, had.Profile, byDefault)
	s.sayProfile(config)
	if events != nil {
		settings.Events = *events
	}
	if s.state.Created {
		settings.KubernetesVersion = release
	} else if cmp.Or(release, had.Release()) != had.Release() || settings.Release() != had.Release() {
		// Another release may not read what this one has stored.
		return settings, outcome.BadInput("cluster %q is Kubernetes %s and cannot change its version: remove it with `%s`, or use another --name",
			s.state.Name, had.Release(), s.Command("down"))
	}
	if err := refuseOneProcess(&scenario.Plan{Cluster: scenario.Cluster{Flags: settings.Flags}}, "use --profile fast"); settings.OneProcess() && err != nil {
		return settings, &outcome.InputError{Err: err}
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

// checkComponents refuses, each at its line, the settings that Kubernetes' components would not honour.
func (t Target) checkComponents(planned *scenario.Plan) error {
	var problems input.Problems
	for _, refusal := range controlplane.Check(t.settingsFor(planned)) {
		problems.Add(planned.Cluster.Position(refusal.Key), "%s%s", refusal.Reason, input.Suggest(refusal.Unknown, refusal.Known))
	}
	return problems.Err()
}

// checkScheduler refuses a step that would wait for pods which the configured scheduler passes over in silence.
func checkScheduler(planned *scenario.Plan) (err error) {
	var config schedulerv1.KubeSchedulerConfiguration
	_ = json.Unmarshal(planned.Cluster.Scheduler, &config) // with none, there are no profiles
	served := len(config.Profiles) == 0 || len(planned.Processes) > 0 || slices.ContainsFunc(config.Profiles, func(p schedulerv1.KubeSchedulerProfile) bool {
		return p.SchedulerName == nil || *p.SchedulerName == corev1.DefaultSchedulerName
	})
	plan.Walk(planned.Steps, func(step plan.Step) {
		action, applies := step.Action.(*verb.Apply)
		if !applies || served {
			return
		}
		waits := !step.NoWait && !step.Expect.HasCounts() && step.Expect.State == "" && step.Expect.Condition == ""
		objects, _ := action.Objects(0) // the step itself reports an error
		for _, object := range objects {
			served = served || object.GetKind() == "MutatingAdmissionPolicy" // it may give pods a scheduler
			manifest.PodTemplates(object.Object, func(_, spec map[string]any) {
				if name := spec["schedulerName"]; waits && !served && spec["nodeName"] == nil && (name == nil || name == corev1.DefaultSchedulerName) {
					err = cmp.Or(err, fmt.Errorf("%s: cluster.scheduler has no profile named %s, so nothing would schedule the pods of %s %s: add that profile, or give them a schedulerName",
						object.Source, corev1.DefaultSchedulerName, object.GetKind(), object.GetName()))
				}
			})
		}
	})
	return err
}

// checkDegradations refuses a degradeAPI that could not single out its process.
func (t Target) checkDegradations(planned *scenario.Plan) error {
	var problems []error
	plan.Walk(planned.Steps, func(step plan.Step) {
		action, degrades := step.Action.(*verb.DegradeAPI)
		if !degrades {
			return
		}
		if t.Existing != nil {
			problems = append(problems, fmt.Errorf("step %s uses degradeAPI, which only the embedded cluster can do: leave out --kubeconfig and --context", step.Name))
		}
		if other := undertest.SharesAccount(planned.Processes, action.Process); other != "" {
			problems = append(problems, fmt.Errorf("step %s cannot degrade the API for process %s alone: process %s has the same ServiceAccount", step.Name, action.Process, other))
		}
	})
	return errors.Join(problems...)
}
