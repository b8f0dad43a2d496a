package report

import (
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// withAudit puts an audit's findings ahead of its run. The steps are only how it came by them, so
// they are folded away. Only the HTML report has their details, and a terminal gets none of them.
func withAudit(p page.Page, r *result.Result, f format) page.Page {
	if r.Audit == nil {
		return p
	}
	titled := func(title string) string {
		if f == asText {
			return ""
		}
		return title
	}
	sections := []page.Section{
		{Title: titled("Findings"), Verbatim: describeFindings(r.Findings)},
		{Title: titled("Diagnosis"), Verbatim: diagnosis(r), Tone: verdictCell(r.Verdict).Tone},
		{Title: "Not shown", Items: notShown(r.Audit), Tone: page.Warn},
		{Note: ruledOut(r)},
		{Title: "Curves", Figures: curveCharts(r.Audit.Curves)},
	}
	for _, section := range p.Sections {
		switch {
		case section.Title == "Warnings":
			sections = append(sections, section)
		case f == asMarkdown && section.Title == "Steps", f == asHTML && section.Title != "Diagnosis" && section.Title != "":
			section.Folded = true
			sections = append(sections, section)
		}
	}
	var names []string
	for _, process := range r.Processes {
		names = append(names, process.Name)
	}
	if p.Sections = sections; len(names) > 0 {
		p.Subject = "audit of " + strings.Join(names, ", ") + " (" + seconds(r.Seconds) + ")"
	}
	return p
}

func describeFindings(findings []result.Finding) string {
	var blocks []string
	for _, finding := range findings {
		blocks = append(blocks, finding.String())
	}
	return strings.Join(blocks, "\n\n")
}

// notShown gives each reason once, after the findings that it holds for.
func notShown(audit *result.Audit) (items []string) {
	var reasons []string
	ids := map[string][]string{}
	for _, gap := range audit.NotShown {
		if ids[gap.Reason] == nil {
			reasons = append(reasons, gap.Reason)
		}
		ids[gap.Reason] = append(ids[gap.Reason], gap.ID)
	}
	for _, reason := range reasons {
		items = append(items, strings.Join(ids[reason], ", ")+": "+reason)
	}
	return items
}

func findingsOf(r *result.Result, id string) []result.Finding {
	return where(r.Findings, func(f result.Finding) bool { return f.ID == id })
}

func gapsOf(r *result.Result, id string) (reasons []string) {
	for _, gap := range r.Audit.NotShown {
		if gap.ID == id {
			reasons = append(reasons, gap.Reason)
		}
	}
	return reasons
}

func ruledOut(r *result.Result) string {
	clean := where(r.Audit.Checks, func(id string) bool { return len(findingsOf(r, id))+len(gapsOf(r, id)) == 0 })
	if len(clean) == 0 {
		return ""
	}
	return "Looked for and not found: " + strings.Join(clean, ", ") + "."
}

func curveCharts(curves []result.Curve) (figures []page.Figure) {
	for _, curve := range where(curves, func(c result.Curve) bool { return len(c.Points) > 1 }) {
		measured := line{Class: "c0", dots: true}
		for _, point := range curve.Points {
			measured.add(float64(point.Objects), point.Value)
		}
		c := &chart{Title: curve.Process + ": " + curve.Of, Note: "against " + curve.Against, Lines: []line{measured}, xUnit: metric.Count, yUnit: metric.Count}
		if curve.Memory {
			c.yUnit = metric.Bytes
		}
		if limit := float64(curve.Limit); limit > 0 {
			c.Lines = append(c.Lines, line{Name: "limit " + metric.Bytes.Format(limit), Class: "problem guide", x: []float64{0, slices.Max(measured.x)}, y: []float64{limit, limit}})
		}
		figures = append(figures, c)
	}
	return figures
}

// addFindings adds a case for each finding that an audit looks for, and reports whether one of them failed.
func (s *junitSuite) addFindings(r *result.Result) (failed bool) {
	if r.Audit == nil {
		return false
	}
	for _, id := range r.Audit.Checks {
		verdict, gaps := result.Passed, gapsOf(r, id)
		errors := where(findingsOf(r, id), func(f result.Finding) bool { return f.Severity != result.SeverityNote })
		message := ""
		if len(errors) > 0 {
			verdict, message, failed = result.Failed, errors[0].Message, true
		} else if len(gaps) > 0 {
			verdict = result.Skipped
		}
		s.add("finding: "+id, 0, verdict, message, describeFindings(errors))
		if skipped := s.Cases[len(s.Cases)-1].Skipped; skipped != nil {
			skipped.Message = page.Line("not shown: " + strings.Join(gaps, "; "))
		}
	}
	for _, note := range where(r.Findings, func(f result.Finding) bool { return f.Severity == result.SeverityNote }) {
		s.Output += page.Lines(note.String()) + "\n"
	}
	return failed
}
