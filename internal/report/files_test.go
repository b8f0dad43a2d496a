package report

import (
	"regexp"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestLinksStayInsideTheResultsFolder(t *testing.T) {
	r := failedRun(t)
	r.Files = []string{
		"profiles/op-create-cpu.pprof", `logs/a b#?%"<i>.log`, "stuck/grow.yaml", "javascript:alert(1)", `\\host\share`,
		"//example.com/a", "/etc/passwd", "../a", "logs/../../a",
	}
	html := rendered(t, HTML, r)
	var got []string
	for _, match := range regexp.MustCompile(`href="([^"]*)"`).FindAllStringSubmatch(html, -1) {
		got = append(got, match[1])
	}
	want := "stuck/grow.yaml logs/a%20b%23%3F%25%22%3Ci%3E.log ./javascript:alert%281%29 %5C%5Chost%5Cshare profiles/op-create-cpu.pprof"
	if strings.Join(got, " ") != want || strings.Contains(html, "<i>.log") {
		t.Errorf("got the links %q, want %s", got, want)
	}
}

func TestEveryFormatShowsControllersDegradationAndStuckObjects(t *testing.T) {
	r := failedRun(t)
	r.Files = []string{"stuck/grow.yaml"}
	r.Steps[0].Controllers = []result.Controller{{Process: "op", Name: "gizmos", Reconciles: new(4321.0), Seconds: new(43.21)}}
	r.Steps[0].Degraded = &result.Degraded{Process: "op", LateEvents: 8765}
	for _, text := range []string{rendered(t, HTML, r), rendered(t, Markdown, r), rendered(t, plainText, r)} {
		for _, want := range []string{"gizmos", "4,321", "10ms", "8,765", "stuck/grow.yaml"} {
			if !strings.Contains(text, want) {
				t.Errorf("no %q in:\n%.3000s", want, text)
			}
		}
	}
}
