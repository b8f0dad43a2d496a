package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// maxStartups and maxReads keep a soak and a busy operator from filling the page.
const (
	maxStartups = 12
	maxReads    = 5
)

// startups lists the first start of each process, and then the restarts.
func startups(v view) (s page.Section) {
	limits := map[string]uint64{}
	add := func(when string, start *result.Startup) {
		if start == nil {
			return
		}
		ready := page.Number("Ready after", seconds(start.Seconds))
		if !start.Ready {
			ready.Text = "never"
		}
		limit, requests, received := page.Number("Memory limit", ""), page.Number("Requests", ""), page.Number("Received", "")
		if bytes := limits[start.Process]; bytes > 0 {
			limit.Text = metric.Bytes.Format(float64(bytes))
		}
		if start.API != nil {
			requests, received.Text = count("Requests", start.API.Requests), transferred(start.API.Bytes)
		}
		s.Table = append(s.Table, page.Row{
			page.Text("Start", when), page.Text("Process", start.Process), ready,
			page.Number("Peak memory", metric.Bytes.Format(float64(start.PeakMemoryBytes))), limit, requests, received,
		})
	}
	for _, process := range v.Processes {
		limits[process.Name] = process.MemoryLimitBytes
		add("first", process.Startup)
	}
	for i := range v.Steps {
		add(v.Steps[i].Name, v.Steps[i].Startup)
	}
	if len(s.Table) > maxStartups {
		s.Table, s.Note = s.Table[:maxStartups], fmt.Sprintf("Showing the first %d of %d starts. result.json has them all.", maxStartups, len(s.Table))
	}
	return s
}

// readRows lists the lists and watches that brought each process the most bytes.
func readRows(v view, s *stepRow) (table page.Table) {
	type request struct {
		result.Read
		what string
	}
	for _, cost := range s.API {
		var requests []request
		for _, call := range cost.Calls {
			for _, read := range call.Reads {
				if read.Objects > 0 && !repeatsOthers(v, s) {
					requests = append(requests, request{read, call.Verb + " " + call.Resource})
				}
			}
		}
		slices.SortStableFunc(requests, func(a, b request) int { return cmp.Compare(b.Bytes, a.Bytes) })
		for _, r := range requests[:min(len(requests), maxReads)] {
			if r.MetadataOnly {
				r.what += " (metadata)"
			}
			table = append(table, page.Row{
				page.Text("Process", cost.Client), page.Text("Request", r.what), page.Text("Scope", r.Scope),
				page.Text("Selector", cmp.Or(strings.TrimSpace(r.LabelSelector+" "+r.FieldSelector), "none")),
				count("Begun", r.Count), count("Objects", r.Objects), page.Number("Received", transferred(r.Bytes)),
			})
		}
	}
	return table
}

// transferred is for amounts that may be well under a megabyte.
func transferred(bytes int64) string {
	if bytes < 1e6 {
		return fmt.Sprintf("%.1f kB", float64(bytes)/1e3)
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
}
