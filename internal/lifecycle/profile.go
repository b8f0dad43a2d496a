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
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
)

// processFlags hold for a whole process, or can end it.
var processFlags = regexp.MustCompile(`^(v|vmodule|log-.*|logging-format|emulated-version|min-compatibility-version|` +
	`disabled-metrics|allow-metric-labels.*|show-hidden-metrics-for-version|leader-elect.*|write-config-to)$`)

// checkProfile refuses a run that needs other processes than its cluster has.
func (t Target) checkProfile(planned *scenario.Plan, host *controlplane.Cluster) error {
	settings := controlplane.Settings{Profile: t.Profile}
	if host != nil {
		if settings = host.Settings; cmp.Or(t.Profile, settings.Profile) != settings.Profile {
			return fmt.Errorf("cluster %q has the %s profile, not %s", t.Name, settings.Profile, t.Profile)
		}
	}
	if settings.OneProcess() {
		return errors.Join(needsOwnProcesses(planned)...)
	}
	var problems []error
	eachUsageLimit(planned, func(step, limit, process string) {
		if process == controlplane.Host {
			problems = append(problems, fmt.Errorf("step %s limits %s, but only the turbo profile has that process: use --profile turbo, or limit a component", step, limit))
		}
	})
	return errors.Join(problems...)
}

// needsOwnProcesses gives the reasons why a plan cannot run with every component in one process.
func needsOwnProcesses(planned *scenario.Plan) (reasons []error) {
	const shared = "the turbo profile runs the whole control plane in one process"
	eachUsageLimit(planned, func(step, limit, process string) {
		if slices.Contains(controlplane.ControlPlane, process) || strings.HasPrefix(process, controlplane.KWOK) {
			reasons = append(reasons, fmt.Errorf("step %s limits %s, but %s: limit %s, or use --profile fast",
				step, limit, shared, strings.Replace(limit, process, controlplane.Host, 1)))
		}
	})
	for _, component := range []string{controlplane.ControllerManager, controlplane.Scheduler} {
		for _, flag := range slices.Sorted(maps.Keys(planned.Cluster.Flags[component])) {
			if processFlags.MatchString(flag) {
				reasons = append(reasons, fmt.Errorf("the flag %s of %s acts on a whole process, but %s: leave it out, or use --profile fast", flag, component, shared))
			}
		}
	}
	return reasons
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

// turboPods is the size from which a run on fast takes about a minute of two cores.
const turboPods = 10000

// suggestTurbo is for a user who has chosen no profile, or fast, for a large plan that could have turbo.
func (t Target) suggestTurbo(planned *scenario.Plan, profile string) {
	if pods := planPods(planned); profile == controlplane.Fast && pods >= turboPods && len(needsOwnProcesses(planned)) == 0 {
		t.Progress.Phase(fmt.Sprintf("%s start sooner with --profile turbo, which gives up only each component's own CPU and memory figures", text.Plural(pods, "pod")))
	}
}
