package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const (
	// namedParts and drawnParts bound the parts of a run's time that are named and drawn.
	namedParts, drawnParts = 3, 12
	// A part below this share of the run, or a wait below this share of a step, explains nothing.
	leastShare = 0.05
)

// timePart is a stretch of a run. No two overlap.
type timePart struct {
	name    string
	seconds float64
	step    *result.Step
}

func timeParts(r *result.Result) (parts []timePart, total float64) {
	add := func(part timePart) {
		if part.seconds > 0 {
			parts, total = append(parts, part), total+part.seconds
		}
	}
	add(timePart{name: "setup", seconds: r.SetupSeconds})
	var last *result.Step
	for i := range r.Steps {
		step := &r.Steps[i]
		if strings.Contains(step.Name, "/") || step.Verdict == result.Skipped {
			continue
		}
		// Such as the quiet that showed nodes or autoscalers to be at rest.
		if last != nil && step.Start-last.Start-last.Seconds >= leastShare*r.Seconds {
			add(timePart{name: "between " + last.Name + " and " + step.Name, seconds: step.Start - last.Start - last.Seconds})
		}
		add(timePart{step.Name, step.Seconds, step})
		last = step
	}
	if rest := r.Seconds + r.SkippedSeconds - total; len(parts) > 0 && rest >= leastShare*(r.Seconds+r.SkippedSeconds) {
		add(timePart{name: "outside the steps", seconds: rest})
	}
	return parts, max(total, r.Seconds+r.SkippedSeconds)
}

// whereTheTimeWent names the longest parts of the run and what they waited for. In HTML it draws them too.
func whereTheTimeWent(v view) (s page.Section) {
	parts, total := timeParts(v.Result)
	longest := slices.SortedStableFunc(slices.Values(parts), func(a, b timePart) int { return cmp.Compare(b.seconds, a.seconds) })
	length := func(part timePart) string {
		return fmt.Sprintf("%s (%.0f%%)", seconds(part.seconds), part.seconds/total*100)
	}
	for i, part := range longest[:min(len(longest), namedParts)] {
		if i == 0 || part.seconds >= leastShare*total {
			s.Items = append(s.Items, strings.Join(append([]string{part.name + ": " + length(part)}, part.causes()...), "; "))
		}
	}
	if v.format != asHTML || len(parts) == 0 {
		return s
	}
	run, others := &bars{Title: "Time of the run", Plain: true}, timePart{}
	for _, part := range parts {
		if slices.Contains(longest[:min(len(longest), drawnParts)], part) {
			run.add(part.name, length(part), barPart{Size: part.seconds})
		} else {
			others.seconds += part.seconds
		}
	}
	if others.seconds > 0 {
		run.add(text.Plural(len(parts)-len(run.Bars), "shorter part"), length(others), barPart{Size: others.seconds})
	}
	s.Figures = append([]page.Figure{run}, timeShares(mostNotable(where(stepRows(v.Result), hasLatency), drawnParts))...)
	return s
}

// causes names the phase in which a step's pods spent longest, and the process that worked hardest.
func (p timePart) causes() (causes []string) {
	if p.step == nil {
		return nil
	}
	var slowest digest.Phase
	var most, all float64
	for _, phase := range digest.Phases {
		mean, _ := phase.Mean(p.step)
		if all += mean; mean > most {
			slowest, most = phase, mean
		}
	}
	if all >= leastShare*p.seconds && most > 0 {
		causes = append(causes, fmt.Sprintf("a pod waited %s of its %s for %s", seconds(most), seconds(all), slowest.Owner))
	}
	if len(p.step.Components) > 0 {
		busiest := slices.MaxFunc(p.step.Components, func(a, b result.Usage) int { return cmp.Compare(a.CPUSeconds, b.CPUSeconds) })
		if busiest.CPUSeconds >= leastShare*p.seconds {
			causes = append(causes, fmt.Sprintf("%s used the most CPU, %s", busiest.Name, seconds(busiest.CPUSeconds)))
		}
	}
	return causes
}
