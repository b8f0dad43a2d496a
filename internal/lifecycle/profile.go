package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// ForComparison has one default profile serve all the runs that a command compares, since those of two cannot be.
func (t Target) ForComparison(plans []*scenario.Plan, baseline []result.Stored) Target {
	t.comparedNeeds = needsOwnProcesses(plans...)
	if len(baseline) > 0 && baseline[0].Environment.Profile == controlplane.Fast {
		t.comparedNeeds = append(t.comparedNeeds, processNeed{what: "the baseline has it"})
	}
	return t
}

// profileFor is the user's profile, or else the fastest that can answer. why is set if that is not turbo.
func (t Target) profileFor(planned *scenario.Plan) (profile, why string) {
	if needs := append(needsOwnProcesses(planned), t.comparedNeeds...); t.Profile == "" && len(needs) > 0 {
		return controlplane.Fast, needs[0].what
	}
	return cmp.Or(t.Profile, controlplane.Turbo), ""
}

// sayProfile tells why a new cluster is slower than the default.
func (s *session) sayProfile(planned *scenario.Plan) {
	if profile, why := s.profileFor(planned); why != "" && s.state.Embedded() && s.state.Created {
		s.Progress.Phase(fmt.Sprintf("using the %s profile, with a process for each component, because %s", profile, why))
	}
}

// settingsFor is what a plan asks of a cluster of its own.
func (t Target) settingsFor(planned *scenario.Plan) controlplane.Settings {
	settings := settingsFor(planned)
	settings.Profile, _ = t.profileFor(planned)
	settings.KubernetesVersion = cmp.Or(t.KubernetesVersion, settings.KubernetesVersion)
	return settings
}

// checkProfile refuses a run that needs other processes than its cluster has.
func (t Target) checkProfile(planned *scenario.Plan, host *controlplane.Cluster) error {
	settings := t.settingsFor(planned)
	switch {
	case host != nil:
		if settings = host.Settings; cmp.Or(t.Profile, settings.Profile) != settings.Profile {
			return fmt.Errorf("cluster %q has the %s profile, not %s", t.Name, settings.Profile, t.Profile)
		}
	case t.Existing != nil:
		settings = controlplane.Settings{}
	}
	if settings.OneProcess() {
		remedy := "use --profile fast"
		if host != nil {
			remedy = fmt.Sprintf("restart the cluster with `%s`", t.Command("up --profile fast"))
		}
		return refuseOneProcess(planned, remedy)
	}
	var problems []error
	eachUsageLimit(planned, func(step, limit, process string) {
		if process == controlplane.Host {
			problems = append(problems, fmt.Errorf("step %s limits %s, but only the turbo profile has that process: use --profile turbo, or limit a component", step, limit))
		}
	})
	return errors.Join(problems...)
}

func refuseOneProcess(planned *scenario.Plan, remedy string) error {
	var problems []error
	for _, need := range needsOwnProcesses(planned) {
		problems = append(problems, fmt.Errorf("%s, but the turbo profile runs the whole control plane in one process: %s, or %s", need.what, need.instead, remedy))
	}
	return errors.Join(problems...)
}

// processNeed is something that cannot be had with every component in one process, and what could take its place.
type processNeed struct{ what, instead string }

// processFlags hold for a whole process, or can end it.
var processFlags = regexp.MustCompile(`^(v|vmodule|log-.*|logging-format|emulated-version|min-compatibility-version|` +
	`disabled-metrics|allow-metric-labels.*|show-hidden-metrics-for-version|leader-elect.*)$`)

func needsOwnProcesses(plans ...*scenario.Plan) (needs []processNeed) {
	for _, planned := range plans {
		eachUsageLimit(planned, func(step, limit, process string) {
			if slices.Contains(controlplane.ControlPlane, process) || controlplane.IsKWOK(process) {
				needs = append(needs, processNeed{fmt.Sprintf("step %s limits %s", step, limit), "limit " + strings.Replace(limit, process, controlplane.Host, 1)})
			}
		})
		for _, component := range []string{controlplane.ControllerManager, controlplane.Scheduler} {
			for _, flag := range slices.Sorted(maps.Keys(planned.Cluster.Flags[component])) {
				if processFlags.MatchString(flag) {
					needs = append(needs, processNeed{fmt.Sprintf("the flag %s of %s acts on a whole process", flag, component), "leave it out"})
				}
			}
		}
	}
	return needs
}

func eachUsageLimit(planned *scenario.Plan, visit func(step, limit, process string)) {
	plan.Walk(planned.Steps, func(step plan.Step) {
		for _, limit := range step.Limits {
			if entry, given := metric.Lookup(limit.Metric); entry.Needs&metric.Usage != 0 {
				visit(step.Name, limit.Metric, given[0])
			}
		}
	})
}
