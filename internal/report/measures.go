package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

var (
	slowestSection = section{title: "Slowest pods and objects", steps: limits{1, 12, 12}, foldedIn: inMarkdown, rows: slowestRows,
		about: "A pod's time is split into the controllers' part, the scheduler's and KWOK's."}
	objectSection = section{title: "Time until objects were at their goal", steps: detailed, rows: objectRows}
	poolSection   = section{title: "Utilisation of each pool", steps: notInText, foldedIn: inBoth, rows: poolRows}
	planeSection  = section{title: "Control plane latency", steps: detailed, foldedIn: inMarkdown, rows: planeRows,
		about: "An API figure is that of the slowest verb and resource, without the time of webhooks."}
	callSection      = section{title: "Slowest requests", steps: onlyHTML, foldedIn: inBoth, rows: callRows}
	histogramSection = section{title: "Histograms of processes under test", steps: detailed, foldedIn: inMarkdown, rows: histogramRows}
)

func slowestRows(v view, s *stepRow) (table page.Table) {
	part := func(column string, took *float64) page.Cell {
		if took == nil {
			return page.Number(column, "")
		}
		return page.Number(column, seconds(*took))
	}
	shown := s.Slowest
	if v.format == asText {
		shown = shown[:min(len(shown), 3)]
	}
	for _, slow := range shown {
		row := page.Row{
			page.Text("Slowest", slow.Kind+"/"+slow.Name), page.Text("Node", slow.Node), page.Text("Span", slow.Span), page.Number("Time", seconds(slow.Seconds)),
		}
		if v.format != asText {
			row = append(row, part("Created", slow.Created), part("Bound", slow.Bound), part("Started", slow.Started), page.Text("Namespace", slow.Namespace))
		}
		table = append(table, row)
	}
	return table
}

func objectRows(v view, s *stepRow) (table page.Table) {
	// A terminal has no room for objects that only follow their pods, or that had nothing to wait for.
	timed := len(s.Slowest) > 0 && s.Slowest[0].Span == "objectReady"
	if s.Latency.ObjectReady == nil || v.format == asText && !timed {
		return nil
	}
	add := func(label, row string, d *result.Distribution) {
		if d != nil {
			table = append(table, append(page.Row{page.Text("Group", label), count("Objects", d.Count)}, s.cells(metric.ObjectTable, row)...))
		}
	}
	groups := slices.Sorted(maps.Keys(s.Groups))
	for _, group := range groups[:min(len(groups), limits{8, 40, 200}[v.format])] {
		add(group, group, s.Groups[group].ObjectReady)
	}
	add(map[bool]string{true: "(all)"}[len(groups) > 0], "", s.Latency.ObjectReady)
	return table
}

func poolRows(_ view, s *stepRow) (table page.Table) {
	for _, pool := range slices.Sorted(maps.Keys(s.Pools)) {
		shares := s.Pools[pool].Utilization
		for _, resource := range usedResources(s.Step) {
			if share, has := shares[resource]; has {
				table = append(table, page.Row{page.Text("Pool", pool), page.Text("Resource", resource), page.Number("Utilisation", metric.Percent.Format(share))})
			}
		}
	}
	return table
}

func planeRows(v view, s *stepRow) page.Table {
	if repeatsOthers(v, s) {
		return nil
	}
	return s.unlessEmpty(metric.ControlPlaneTable)
}

func callRows(_ view, s *stepRow) (table page.Table) {
	for _, call := range s.ControlPlane.Calls {
		table = append(table, page.Row{
			page.Text("Verb", call.Verb), page.Text("Resource", call.Resource), page.Text("Scope", call.Scope), count("Requests", call.Count),
			page.Number("p50", seconds(call.P50)), page.Number("p99", seconds(call.P99)),
		})
	}
	return table
}

func histogramRows(v view, s *stepRow) (table page.Table) {
	add := func(process, name string, p *result.Percentiles, unit metric.Unit) {
		if p != nil && !repeatsOthers(v, s) {
			table = append(table, page.Row{
				page.Text("Process", process), page.Text("Histogram", name), count("Count", p.Count),
				page.Number("p50", formatEstimate(p.P50, unit)), page.Number("p90", formatEstimate(p.P90, unit)), page.Number("p99", formatEstimate(p.P99, unit)),
			})
		}
	}
	for _, process := range slices.Sorted(maps.Keys(s.ControlPlane.Webhooks)) {
		add(process, "slowest webhook", s.ControlPlane.Webhooks[process], metric.Seconds)
	}
	for _, h := range s.Histograms {
		unit := metric.Count
		if strings.HasSuffix(metric.BaseName(h.Name), "_seconds") {
			unit = metric.Seconds
		}
		add(h.Process, h.Name, &h.Percentiles, unit)
	}
	return table
}
