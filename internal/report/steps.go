package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// stepRow is a step as the reports list it.
type stepRow struct {
	*result.Step
	label string
	measurements
}

// stepRows lists the steps. The passed iterations of a repeated step are stood
// for by the one of median length; any other iteration has its own row.
func stepRows(r *result.Result) (rows []*stepRow) {
	add := func(step *result.Step, label string) { rows = append(rows, &stepRow{step, label, metric.Of(step)}) }
	for _, group := range digest.Groups(r) {
		pooled := func(step *result.Step) bool { return step.Verdict == result.Passed && len(group.Steps) > 1 }
		if passed := where(group.Steps, pooled); len(passed) > 0 {
			slices.SortStableFunc(passed, func(a, b *result.Step) int { return cmp.Compare(a.Seconds, b.Seconds) })
			add(passed[len(passed)/2], fmt.Sprintf("%s (median of %d)", group.Name, len(passed)))
		}
		for _, step := range slices.DeleteFunc(group.Steps, pooled) {
			add(step, step.Name)
		}
	}
	return rows
}

// mostNotable keeps up to limit rows, in their order: problems first, then the slowest.
func mostNotable(rows []*stepRow, limit int) []*stepRow {
	rank := map[bool]int{true: 0, false: 1}
	ranked := slices.SortedStableFunc(slices.Values(rows), func(a, b *stepRow) int {
		return cmp.Or(rank[isProblem(a.Verdict)]-rank[isProblem(b.Verdict)], cmp.Compare(b.Seconds, a.Seconds))
	})
	return where(rows, func(row *stepRow) bool { return slices.Contains(ranked[:min(limit, len(rows))], row) })
}

func where[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keep(item) })
}

// measurements are those of a step or of a run.
type measurements []metric.Value

// cells has one for each column that the catalogue gives a table, which is empty if it was not measured.
func (m measurements) cells(table metric.Table, row string) (cells page.Row) {
	for _, column := range table.Columns() {
		cell := page.Number(column, "")
		for _, value := range m {
			if value.Table == table && value.Column == column && value.Row == row {
				cell.Text = formatValue(value)
			}
		}
		cells = append(cells, cell)
	}
	return cells
}

// unlessEmpty is a table of one row, or of none.
func (m measurements) unlessEmpty(table metric.Table) page.Table {
	if !slices.ContainsFunc(m, func(value metric.Value) bool { return value.Table == table }) {
		return nil
	}
	return page.Table{m.cells(table, "")}
}

func formatValue(v metric.Value) string {
	switch {
	case v.Unit == metric.Seconds:
		return seconds(v.Value)
	case v.Unit == metric.Count && v.Value >= 1000 && v.Value < 1e15:
		return text.Number(int(math.Round(v.Value)))
	}
	return v.Unit.Format(v.Value)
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
