package report

import (
	"io"

	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// ComparisonHTML writes what layOut puts on a page, and then the runs that it rests on.
func ComparisonHTML(w io.Writer, layOut func(page.Page), runs []result.Stored) error {
	if len(runs) == 0 {
		return errNoRuns
	}
	var p blocks
	layOut(&p)
	listed := newStudy("", runs, "")
	p.Heading(listed.RunsLabel)
	p.Table(listed.Runs)
	return render(w, "comparison.html", p)
}

// blocks is a page that is kept in parts, for a template to write.
type blocks []block

// block is one part. Kind is the name of the method that added it.
type block struct {
	Kind, Text string
	Label      page.Cell
	Items      []string
	Table      page.Table
}

func (b *blocks) add(part block, has int) {
	if has > 0 {
		*b = append(*b, part)
	}
}

func (b *blocks) Title(verdict page.Cell, subject string) {
	*b = append(*b, block{Kind: "Title", Label: verdict, Text: subject})
}

func (b *blocks) Heading(text string)   { b.add(block{Kind: "Heading", Text: text}, len(text)) }
func (b *blocks) Paragraph(text string) { b.add(block{Kind: "Paragraph", Text: text}, len(text)) }
func (b *blocks) Verbatim(text string)  { b.Paragraph(text) }
func (b *blocks) Table(t page.Table)    { b.add(block{Kind: "Table", Table: t}, len(t.Rows)) }
func (b *blocks) String() string        { return "" }

func (b *blocks) List(label page.Cell, items []string) {
	b.add(block{Kind: "List", Label: label, Items: items}, len(items))
}

func (b *blocks) Folded(label string, t page.Table) {
	b.add(block{Kind: "Folded", Text: label, Table: t}, len(t.Rows))
}
