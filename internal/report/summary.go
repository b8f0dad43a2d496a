package report

import (
	"cmp"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const (
	maxDiagnoses = 10
	// maxListedFiles bounds each kind of file.
	maxListedFiles = 100
)

func subject(r *result.Result) string {
	var facts []string
	if r.Seconds > 0 {
		facts = append(facts, seconds(r.Seconds))
	}
	if r.Jumps > 0 {
		facts = append(facts, seconds(r.SkippedSeconds)+" skipped")
	}
	if r.Nodes > 0 {
		facts = append(facts, text.Plural(r.Nodes, "node"))
	}
	for _, value := range metric.OfRun(r) {
		if value.Headline != "" && r.NodesGrew() {
			facts = append(facts, formatValue(value)+" "+value.Headline)
		}
	}
	if r.Environment.Profile != "" {
		facts = append(facts, "profile "+r.Environment.Profile)
	}
	if facts == nil {
		return r.Scenario
	}
	return r.Scenario + " (" + strings.Join(facts, ", ") + ")"
}

// diagnosis joins the run's reason and its steps', saying nothing twice.
func diagnosis(r *result.Result) string {
	var parts []string
	for i := range r.Steps {
		if step := &r.Steps[i]; isProblem(step.Verdict) && step.Reason != "" && !strings.Contains(r.Reason, step.Diagnosis()) {
			parts = append(parts, step.Diagnosis())
		}
	}
	if more := len(parts) - maxDiagnoses; more > 0 {
		parts = append(parts[:maxDiagnoses], "and "+text.Plural(more, "more step"))
	}
	if !strings.Contains(strings.Join(parts, "\n"), r.Reason) {
		parts = slices.Insert(parts, 0, r.Reason)
	}
	if len(parts) == 0 && r.Verdict != result.Passed {
		return digest.Failure(r)
	}
	return strings.Join(parts, "\n")
}

// isProblem counts a verdict it does not know as one.
func isProblem(v result.Verdict) bool { return v != result.Passed && v != result.Skipped }

func verdictCell(v result.Verdict) page.Cell {
	tones := map[result.Verdict]page.Tone{result.Passed: page.Good, result.Skipped: page.Faint, result.Interrupted: page.Warn}
	return page.Text("Verdict", string(v)).In(cmp.Or(tones[v], page.Bad))
}

func runUsage(v view) (s page.Section) {
	values := measurements(metric.OfRun(v.Result))
	if v.format != asHTML {
		return page.Section{Table: usageRows(v, &stepRow{Step: &result.Step{Components: v.Components}, measurements: values})}
	}
	for _, column := range metric.UsageTable.Columns() {
		figure := &bars{Title: column + " over the run"}
		for _, value := range values {
			if value.Table == metric.UsageTable && value.Column == column {
				figure.add(value.Row, formatValue(value), barPart{Size: value.Value})
			}
		}
		if len(figure.Bars) > 0 {
			s.Figures = append(s.Figures, figure)
		}
	}
	return s
}

// files links to nothing outside the result's folder, whatever a result says.
func files(v view) (s page.Section) {
	byKind := map[string][]string{}
	for _, name := range where(v.Files, filepath.IsLocal) {
		kind := cmp.Or(map[string]string{result.StuckDir: "Stuck objects", result.ProfilesDir: "Profiles"}[path.Dir(name)], "Logs")
		byKind[kind] = append(byKind[kind], name)
	}
	if v.format == asText {
		if stuck := byKind["Stuck objects"]; stuck != nil {
			s.Note = "The stuck objects are saved with the results, in " + text.Few(stuck)
		}
		return s
	}
	for _, kind := range []string{"Stuck objects", "Logs", "Profiles"} {
		names := byKind[kind]
		for _, name := range names[:min(len(names), maxListedFiles)] {
			s.Table = append(s.Table, page.Row{page.Text("Kind", kind), {Column: "File", Text: name, Link: (&url.URL{Path: name}).String()}})
		}
		if more := len(names) - maxListedFiles; more > 0 {
			s.Table = append(s.Table, page.Row{page.Text("Kind", kind), page.Text("File", "and "+text.Number(more)+" more")})
		}
	}
	return s
}

func environmentTable(r *result.Result) (table page.Table) {
	add := func(name, value string) {
		if value != "" {
			table = append(table, page.Row{page.Text("Name", name), page.Text("Value", value)})
		}
	}
	env := r.Environment
	add("Started", timestamp(r.Started))
	add("Parameters", digest.Params(r))
	if r.Seed != 0 {
		add("Seed", strconv.FormatInt(r.Seed, 10))
	}
	if scale := digest.TimeScale(r); scale != "1" {
		add("Time scale", scale)
	}
	add("Cluster", env.Cluster)
	add("Profile", env.Profile)
	add("KWOK controller", env.Controller)
	add("scalesim", env.Scalesim)
	add("Kubernetes", env.Kubernetes)
	add("KWOK", env.KWOK)
	add("Machine", digest.Machine(r))
	for _, name := range slices.Sorted(maps.Keys(env.Settings)) {
		add(name, env.Settings[name])
	}
	return table
}
