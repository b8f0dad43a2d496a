package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// maxTextRecoveries is how many workloads of a fault a terminal shows.
const maxTextRecoveries = 15

func hasRecoveries(row stepRow) bool { return row.Fault != nil && len(row.Fault.Workloads) > 0 }

// recoveryTable gives the verdict on each workload of a fault, for up to limit of them, the worst first.
func recoveryTable(rows []stepRow, limit int) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Step", "Workload", "Namespace"), page.Numbers("Pods"), page.Columns("Recovered", "Short of", "Why not"))}
	for _, row := range where(rows, hasRecoveries) {
		all := row.Fault.Workloads
		shown := all[:min(len(all), limit)]
		for _, w := range shown {
			recovered := page.Cell{Text: "no", Tone: page.Bad}
			if w.Recovered {
				recovered = page.Cell{Text: "yes", Tone: page.Good}
			}
			if w.Seconds != nil {
				recovered.Text = "after " + metric.Seconds.Format(*w.Seconds)
			}
			var lacks []string
			for _, name := range slices.Sorted(maps.Keys(w.Lacks)) {
				lacks = append(lacks, w.Lacks[name]+" "+name)
			}
			why := strings.Join(w.Reasons, "; ")
			if len(w.Causes) > 0 {
				why = cmp.Or(why, w.Causes[0].String())
			}
			table.Add(page.Cells(row.label, w.Workload, w.Namespace, text.Number(w.Working)+"/"+text.Number(w.Wanted)),
				[]page.Cell{recovered}, page.Cells(strings.Join(lacks, ", "), why))
		}
		if more := len(all) - len(shown) + row.Fault.WorkloadsOmitted; more > 0 {
			rest := ""
			if all[min(len(shown), len(all)-1)].Recovered {
				rest = "yes"
			}
			table.Add(page.Cells(row.label, "and "+text.Number(more)+" more", "", "", rest, "", ""))
		}
	}
	return table
}

// likenessTable says how far a copy of a cluster differs from its source.
func likenessTable(rows []stepRow) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Step", "Total"), page.Numbers("Source", "Copy", "Difference"))}
	for _, row := range rows {
		for _, total := range row.Likeness {
			table.Add(page.Cells(row.label, total.Name, total.Format(total.Source), total.Format(total.Copy)), []page.Cell{difference(total)})
		}
	}
	return table
}

func difference(total result.Total) page.Cell {
	change := total.Copy - total.Source
	if change == 0 {
		return page.Cell{Text: "none"}
	}
	text := total.Format(change)
	if change > 0 {
		text = "+" + text
	}
	if total.Source > 0 {
		text += fmt.Sprintf(" (%+.1f%%)", 100*change/total.Source)
	}
	return page.Cell{Text: text, Tone: page.Warn}
}
