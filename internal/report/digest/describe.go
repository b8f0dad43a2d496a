package digest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Param writes a parameter's value as JSON, so that the integer of a result in
// memory equals the float of one that was read from a file, and 1 differs from "1".
func Param(r *result.Result, name string) string {
	value, ok := r.Params[name]
	if !ok {
		return "(unset)"
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return fmt.Sprint(value)
	}
	return strings.TrimSpace(text.String())
}

// Params writes the run's parameters, but for those named, as "a=1, b=2".
func Params(r *result.Result, except ...string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(r.Params)) {
		if !slices.Contains(except, name) {
			pairs = append(pairs, name+"="+Param(r, name))
		}
	}
	return strings.Join(pairs, ", ")
}

// ParamNames lists every parameter that any of the runs has, sorted.
func ParamNames(runs []result.Stored) []string {
	names := map[string]bool{}
	for _, run := range runs {
		for name := range run.Params {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Distinct lists the different values that a property has, in order of appearance.
func Distinct(runs []result.Stored, property func(*result.Result) string) []string {
	var values []string
	for _, run := range runs {
		if value := property(run.Result); !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// Machine describes the run's host, or is empty. Memory is rounded because
// machines of one kind report slightly different amounts.
func Machine(r *result.Result) string {
	m := r.Environment.Machine
	if m == (result.Machine{}) {
		return ""
	}
	text := fmt.Sprintf("%s/%s, %s, %.0f GiB", m.OS, m.Arch, text.Plural(m.Cores, "core"), float64(m.MemoryBytes)/(1<<30))
	if m.CPU != "" {
		text += ", " + m.CPU
	}
	return text
}

// TimeScale writes the run's time scale, which is 1 in results from before there was one.
func TimeScale(r *result.Result) string {
	return strconv.FormatFloat(cmp.Or(r.TimeScale, 1), 'f', -1, 64)
}

// Failure is one line on why the run did not pass.
func Failure(r *result.Result) string {
	reason := r.Reason
	for i := 0; reason == "" && i < len(r.Steps); i++ {
		if step := &r.Steps[i]; step.Reason != "" {
			reason = step.Diagnosis()
		}
	}
	if reason == "" {
		return "no reason was recorded"
	}
	line, _, _ := strings.Cut(strings.TrimSpace(reason), "\n")
	return line
}

// Change writes the relative change between two values, such as "+12%".
func Change(from, to float64) string {
	percent := math.Round((to - from) / math.Abs(from) * 100)
	switch {
	case from == to, percent == 0:
		return "0%"
	case from == 0:
		return "from 0"
	}
	return fmt.Sprintf("%+.0f%%", percent)
}
