package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Bounds on a summary. junit.xml and result.json always have everything.
const (
	maxSummaryRows = 40
	maxDetailRows  = 4
	maxDiagnoses   = 10
)

// Text writes the verdict, any diagnosis and a compact table of the steps.
func Text(w io.Writer, r *result.Result, color bool) error {
	p := page.Terminal(color)
	rows := stepRows(r)
	opening(p, r, rows)
	p.Table(checkTable(rows, func(c result.Check) bool { return isProblem(c.Verdict) }))
	// A degradeAPI beside other steps would only repeat their figures.
	shown := mostNotable(where(rows, func(row stepRow) bool { return row.Degraded == nil || !strings.Contains(row.Name, "/") }), maxDetailRows)
	p.Table(likenessTable(rows))
	p.Table(faultTable(shown))
	p.Table(recoveryTable(mostNotable(where(rows, hasRecoveries), maxDetailRows), maxTextRecoveries))
	writeQueues(p, rows, maxDetailRows, groupColours)
	p.Table(degradedTable(mostNotable(where(rows, func(row stepRow) bool { return row.Degraded != nil }), maxDetailRows)))
	underTest := digest.ProcessesUnderTest(r)
	// Every client would fill the screen; the other formats have them all.
	p.Table(apiTable(shown, func(client string) bool {
		return client == result.AllClients || slices.Contains(underTest, client)
	}))
	p.Table(controllerTable(shown))
	if stuck := where(r.Files, func(name string) bool { return path.Dir(name) == result.StuckDir }); len(stuck) > 0 {
		p.Paragraph("The stuck objects are saved with the results, in " + text.Few(stuck))
	}
	_, err := io.WriteString(w, p.String())
	return err
}

// Markdown writes what Text does, and then the details, folded.
func Markdown(w io.Writer, r *result.Result) error {
	p := page.Markdown()
	rows := stepRows(r)
	opening(p, r, rows)
	p.Table(checkTable(rows, func(c result.Check) bool { return isProblem(c.Verdict) }))
	shown := mostNotable(rows, maxSummaryRows)
	p.Table(likenessTable(rows))
	p.Table(faultTable(shown))
	p.Table(recoveryTable(shown, maxSummaryRows))
	writeQueues(p, rows, maxDetailedSteps, maxSummaryRows)
	p.Table(degradedTable(shown))
	p.Folded("Expectations and limits", checkTable(shown, func(result.Check) bool { return true }))
	p.Folded("API cost", apiTable(shown, anyClient))
	p.Folded("Controllers", controllerTable(shown))
	p.Folded("CPU and memory", usageTable(r))
	p.Folded("Files", fileTable(r))
	p.Folded("Environment", environmentTable(r))
	_, err := io.WriteString(w, p.String())
	return err
}

func opening(p page.Page, r *result.Result, rows []stepRow) {
	subject := r.Scenario
	if facts := runFacts(r); facts != "" {
		subject += " (" + facts + ")"
	}
	p.Title(verdictCell(r.Verdict), subject)
	if text := diagnosis(r); text != "" {
		p.Verbatim(text)
	}
	p.List(page.Cell{Text: "Timings are unreliable", Tone: page.Warn}, r.Unreliable)
	p.List(page.Cell{Text: "Warnings", Tone: page.Warn}, r.Warnings)
	shown := mostNotable(rows, maxSummaryRows)
	p.Table(stepTable(shown))
	if note := omitted(len(shown), len(rows)); note != "" {
		p.Paragraph(note)
	}
}

func omitted(shown, all int) string {
	if shown == all {
		return ""
	}
	return fmt.Sprintf("Showing %d of %s: those that failed, then the slowest. result.json has them all.", shown, text.Plural(all, "step"))
}

func runFacts(r *result.Result) string {
	var facts []string
	if r.Seconds > 0 {
		facts = append(facts, seconds(r.Seconds))
	}
	if r.Nodes > 0 {
		facts = append(facts, text.Plural(r.Nodes, "node"))
	}
	if r.PeakNodes != nil && r.NodeHours != nil && *r.PeakNodes > r.Nodes {
		facts = append(facts, text.Plural(*r.PeakNodes, "node")+" at the peak", metric.Hours.Format(*r.NodeHours)+" node-hours")
	}
	if r.Environment.Profile != "" {
		facts = append(facts, "profile "+r.Environment.Profile)
	}
	return strings.Join(facts, ", ")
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
	return page.Cell{Text: string(v), Tone: cmp.Or(tones[v], page.Bad)}
}

// seconds is for lengths of time that can run to hours.
func seconds(s float64) string {
	if s < 120 {
		return metric.Seconds.Format(s)
	}
	return time.Duration(s * float64(time.Second)).Round(time.Second).String()
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02 15:04:05 UTC")
}

func environmentTable(r *result.Result) page.Table {
	table := page.Table{Columns: page.Columns("Name", "Value")}
	add := func(name, value string) {
		if value != "" {
			table.Add(page.Cells(name, value))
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
