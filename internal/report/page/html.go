package page

import (
	"bytes"
	"embed"
	"html/template"
	"io"
	"sync"
)

//go:embed page.html style.css
var files embed.FS

// layout is parsed on first use, since every control-plane child is this binary too.
var layout = sync.OnceValue(func() *template.Template {
	// A table names a step once for all of its rows.
	repeated := func(t Table, row int) bool {
		return row > 0 && len(t[row]) > 0 && t[row][0].Column == "Step" && t[row][0] == t[row-1][0]
	}
	return template.Must(template.New("page.html").Funcs(template.FuncMap{"line": Line, "lines": Lines, "repeated": repeated}).ParseFS(files, "*"))
})

// WriteHTML writes at least one page as a self-contained file, with no script and nothing remote.
func WriteHTML(w io.Writer, pages ...Page) error {
	var whole bytes.Buffer
	if err := layout().Execute(&whole, pages); err != nil {
		return err
	}
	_, err := whole.WriteTo(w)
	return err
}
