package compare

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// property is something about a run that ought to be the same in all of them.
type property struct {
	name string
	of   func(*result.Result) string
}

// differences describes each property that varies, between the sides or within one.
func differences(base, head []result.Stored, properties ...property) []string {
	side := func(runs []result.Stored, p property) string {
		values := digest.Distinct(runs, p.of)
		if i := slices.Index(values, ""); i >= 0 {
			values[i] = "(none)"
		}
		return strings.Join(values, " and ")
	}
	var found []string
	for _, p := range properties {
		if len(digest.Distinct(slices.Concat(base, head), p.of)) > 1 {
			found = append(found, fmt.Sprintf("%s differs: %s in base, %s in head", p.name, side(base, p), side(head, p)))
		}
	}
	return found
}

func param(name string) property {
	return property{"parameter " + name, func(r *result.Result) string { return digest.Param(r, name) }}
}

// sameHidden reports whether a parameter differs only in that some results hide it and others, such as older ones, do not.
func sameHidden(runs []result.Stored, name string) bool {
	var values []any
	for _, run := range runs {
		if value := run.Params[name]; !slices.ContainsFunc(values, func(other any) bool { return reflect.DeepEqual(value, other) }) {
			values = append(values, value)
		}
	}
	hide := func(value any) any {
		return redact.MapTexts(value, func(text string) string { return redact.Fingerprint(name, text) })
	}
	return len(values) == 2 && reflect.DeepEqual(hide(values[0]), hide(values[1]))
}

func describeSides(base, head []result.Stored, varied []string) (lines []string) {
	for i, runs := range [][]result.Stored{base, head} {
		var values []string
		for _, name := range varied {
			values = append(values, name+"="+strings.Join(digest.Distinct(runs, param(name).of), " and "))
		}
		if len(runs) > 0 {
			lines = append(lines, []string{"base", "head"}[i]+": "+strings.Join(values, ", "))
		}
	}
	return lines
}

// variedParams names the parameters that may differ between the sides, because every run says that --versus varied them.
func variedParams(runs []result.Stored) []string {
	if len(runs) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(runs[0].Versus), func(name string) bool {
		return slices.ContainsFunc(runs, func(run result.Stored) bool { return !slices.Contains(run.Versus, name) })
	})
}

// refusals lists the reasons why comparing the numbers would mislead.
func refusals(base, head []result.Stored, o Options) []string {
	if err := o.Validate(); err != nil {
		return []string{err.Error()}
	}
	switch {
	case len(head) == 0:
		return []string{"there is no head run"}
	case len(base) == 0:
		return []string{"there is no base run that passed"}
	}
	if found := differences(base, head, property{"the scenario", func(r *result.Result) string { return r.Scenario }}); found != nil {
		return found
	}
	properties := []property{
		{"the profile", func(r *result.Result) string { return r.Environment.Profile }},
		{"the time scale", digest.TimeScale},
		{"the kind of cluster", func(r *result.Result) string { return r.Environment.Cluster }},
	}
	varied := variedParams(slices.Concat(base, head))
	for _, name := range digest.ParamNames(slices.Concat(base, head)) {
		p := param(name)
		if sameHidden(slices.Concat(base, head), name) {
			continue
		}
		if !slices.Contains(varied, name) || len(digest.Distinct(base, p.of)) > 1 || len(digest.Distinct(head, p.of)) > 1 {
			properties = append(properties, p)
		}
	}
	if found := differences(base, head, properties...); found != nil {
		return found
	}
	if found := impossibleFigures(slices.Concat(base, head)); found != nil {
		return found
	}
	return differentWork(base, head)
}

// impossibleFigures names the first figure of each run that nothing could have measured.
func impossibleFigures(runs []result.Stored) (found []string) {
	for _, run := range runs {
		var figures []string
		for i := range run.Steps {
			step := &run.Steps[i]
			for _, value := range metric.Of(step) {
				if !value.Possible(value.Value) {
					figures = append(figures, fmt.Sprintf("%s %s is %g", step.Name, value.Name, value.Value))
				}
			}
			for _, amount := range amounts {
				if count := amount.of(step); count < 0 {
					figures = append(figures, fmt.Sprintf("%s has %d %s", step.Name, count, amount.name))
				}
			}
		}
		if len(figures) > 0 {
			found = append(found, fmt.Sprintf("%s is damaged: %s, which is impossible", label(run), figures[0]))
		}
	}
	return found
}

// warnings lists what may explain a change, or hide one, without forbidding the comparison.
func warnings(base, head []result.Stored) []string {
	all := slices.Concat(base, head)
	properties := []property{
		{"the machine", digest.Machine},
		{"the scalesim version", func(r *result.Result) string { return r.Environment.Scalesim }},
		{"the Kubernetes version", func(r *result.Result) string { return r.Environment.Kubernetes }},
		{"the KWOK version", func(r *result.Result) string { return r.Environment.KWOK }},
		{"where KWOK ran", func(r *result.Result) string { return r.Environment.Controller }},
	}
	settings := map[string]string{}
	for _, run := range all {
		maps.Copy(settings, run.Environment.Settings)
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		properties = append(properties, property{"setting " + name, func(r *result.Result) string { return r.Environment.Settings[name] }})
	}
	found := differences(base, head, properties...)
	for _, run := range all {
		if len(run.Unreliable) > 0 {
			found = append(found, fmt.Sprintf("%s is unreliable: %s", label(run), strings.Join(run.Unreliable, "; ")))
		}
	}
	return found
}

// distrust has the reasons, if any, not to believe that a time got worse, or that none did.
type distrust struct{ ofRegression, ofPass string }

// distrustTimes goes by most of a side's runs, since a median withstands the rest.
func distrustTimes(base, head []result.Stored, versus bool) (d distrust) {
	if !slices.Equal(slices.Sorted(slices.Values(digest.Distinct(base, digest.Machine))), slices.Sorted(slices.Values(digest.Distinct(head, digest.Machine)))) {
		const reason = "the sides ran on different machines"
		return distrust{reason, reason}
	}
	unreliable := func(runs []result.Stored) bool {
		return 2*len(slices.DeleteFunc(slices.Clone(runs), func(run result.Stored) bool { return len(run.Unreliable) == 0 })) >= len(runs)
	}
	// Sides that took turns met the same conditions, so there what only head suffers is its own doing.
	if unreliable(head) && !versus {
		d.ofRegression = "head's timings are unreliable"
	}
	if unreliable(base) {
		d.ofPass = "the base's timings are unreliable"
	}
	return d
}

// separate takes the runs that are on both sides, as when one folder holds the other,
// from each side that has more. They would pull the medians together.
func separate(base, head []result.Stored) (onlyBase, onlyHead []result.Stored, same bool) {
	// A later run may be written to the path of an earlier one.
	identity := func(run result.Stored) string {
		path, _ := filepath.Abs(run.Path) // it fails only without a working folder, and then leaves the start
		return fmt.Sprint(path, run.Started.UnixNano())
	}
	without := func(runs, others []result.Stored) ([]result.Stored, bool) {
		shared := map[string]bool{}
		for _, run := range others {
			shared[identity(run)] = run.Path != ""
		}
		if own := slices.DeleteFunc(slices.Clone(runs), func(run result.Stored) bool { return shared[identity(run)] }); len(own) > 0 {
			return own, true
		}
		return runs, false
	}
	onlyBase, baseHasOwn := without(base, head)
	onlyHead, headHasOwn := without(head, base)
	return onlyBase, onlyHead, !baseHasOwn && !headHasOwn
}
