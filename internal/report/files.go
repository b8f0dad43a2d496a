package report

import (
	"net/url"
	"path"
	"path/filepath"
	"slices"

	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// maxListedFiles bounds each kind of file in a report.
const maxListedFiles = 100

// fileGroup is the saved files of one kind.
type fileGroup struct {
	Title string
	Links []link
	// More counts those left out.
	More int
}

type link struct{ Text, Target string }

// fileGroups links to nothing outside the result's folder, whatever a result says.
func fileGroups(r *result.Result) []fileGroup {
	groups := []fileGroup{{Title: "Stuck objects"}, {Title: "Logs"}, {Title: "Profiles"}}
	for _, name := range where(r.Files, filepath.IsLocal) {
		group := &groups[1]
		switch path.Dir(name) {
		case result.StuckDir:
			group = &groups[0]
		case result.ProfilesDir:
			group = &groups[2]
		}
		if len(group.Links) == maxListedFiles {
			group.More++
		} else {
			group.Links = append(group.Links, link{name, (&url.URL{Path: name}).String()})
		}
	}
	return slices.DeleteFunc(groups, func(group fileGroup) bool { return len(group.Links) == 0 })
}

// fileTable has no links: Markdown is mostly read in a CI job's summary, away from the files.
func fileTable(r *result.Result) page.Table {
	table := page.Table{Columns: page.Columns("Kind", "File")}
	for _, group := range fileGroups(r) {
		for _, file := range group.Links {
			table.Add(page.Cells(group.Title, file.Text))
		}
	}
	return table
}
