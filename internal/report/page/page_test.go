package page

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"golang.org/x/net/html"
)

var awkward = []string{
	"plain", "a|b", `a\|b`, `ends in \`, "`code`", "```", "````\n# out", "*a* _b_ ~~c~~", "[a](b) ![c](d)", "<b>x</b>", "<!-- x",
	"&amp; &#65;", "# h #", "- item", "+ item", "1. item", "12) item", "---", "===", "> quote", "    indented", "[ ] task", "[a]: b",
	"http://example.invalid", "www.example.invalid", "$x$", "a\nb\r\nc\rd", "\x1b[31mred", "\u009b2J", "\u202eevil", "\xff\x00",
	"::error::x", "x\n  ::error::x", "##[error]x", "日本語",
}

func fill(t *testing.T, write func(io.Writer, ...Page) error, text string) string {
	t.Helper()
	section := Section{Title: text, Verbatim: text, Items: []string{text}, Table: Table{{Text(text, text), Text("last", "end")}}, Note: text}
	var out strings.Builder
	if err := write(&out, Page{Verdict: Cell{Text: "passed"}, Subject: text, Sections: []Section{section}}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func plainText(w io.Writer, pages ...Page) error { return WriteText(w, false, pages...) }

// FuzzMarkdown renders the page with a real Markdown parser: the structure must
// be the one that a plain word gives, and the text must come back.
func FuzzMarkdown(f *testing.F) {
	for _, text := range awkward {
		f.Add(text)
	}
	parse := func(t *testing.T, text string) (tags, texts []string) {
		var rendered bytes.Buffer
		if err := goldmark.New(goldmark.WithExtensions(extension.GFM)).Convert([]byte(fill(t, WriteMarkdown, text)), &rendered); err != nil {
			t.Fatal(err)
		}
		for tokens := html.NewTokenizer(&rendered); tokens.Err() != io.EOF; { //nolint:errorlint // Err returns io.EOF itself
			kind := tokens.Next()
			if token := tokens.Token(); kind == html.TextToken {
				texts = append(texts, strings.TrimSpace(token.Data))
			} else {
				tags = append(tags, token.Data)
			}
		}
		return tags, texts
	}
	f.Fuzz(func(t *testing.T, text string) {
		line := strings.TrimSpace(Line(text))
		if line == "" {
			return
		}
		want, _ := parse(t, "plain")
		tags, texts := parse(t, text)
		if !slices.Equal(tags, want) {
			t.Fatalf("%q changed the structure to %v", text, tags)
		}
		if whole := len(slices.DeleteFunc(texts, func(s string) bool { return s != line })); whole < 5 {
			t.Fatalf("%q came back in only %d of 5 places:\n%s", text, whole, fill(t, WriteMarkdown, text))
		}
	})
}

func FuzzTerminal(f *testing.F) {
	for _, text := range awkward {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for line := range strings.SplitSeq(fill(t, plainText, text), "\n") {
			if strings.ContainsFunc(line, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
				t.Errorf("control character in %q", line)
			}
			if strings.HasPrefix(strings.TrimSpace(line), "::") || strings.Contains(line, "##[") {
				t.Errorf("a CI runner would obey %q", line)
			}
		}
	})
}

func TestTerminalAlignsWideAndColouredText(t *testing.T) {
	p := terminal{color: true}
	p.section(Section{Table: Table{
		{Text("Name", "日本語"), Text("Unused", ""), Number("N", "1")},
		{Text("Name", "e\u0301").In(Good), Text("Unused", ""), Number("N", "100")},
	}})
	want := "\x1b[2mNAME\x1b[0m      \x1b[2mN\x1b[0m\n日本語    1\n\x1b[32me\u0301\x1b[0m       100\n"
	if got := p.String(); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
