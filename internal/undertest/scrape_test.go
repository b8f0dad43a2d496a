package undertest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/scenario"
)

const metricsPage = `# TYPE reconciles_total counter
reconciles_total{result="success"} 5
reconciles_total{result="error"} 2
# TYPE depth gauge
depth 3
# TYPE wait_seconds histogram
wait_seconds_bucket{queue="a",le="+Inf"} 4
wait_seconds_sum{queue="a"} 1.5
wait_seconds_count{queue="a"} 4
wait_seconds_bucket{queue="b",le="+Inf"} 1
wait_seconds_sum{queue="b"} 1
wait_seconds_count{queue="b"} 1
# TYPE pause summary
pause{quantile="0.5"} 9
pause_sum 0.25
pause_count 6
plain_total 8
broken NaN
`

func TestParseSamples(t *testing.T) {
	names := strings.Fields("depth reconciles_total absent wait_seconds wait_seconds_count wait_seconds_sum pause pause_sum plain_total broken")
	want := []Sample{
		{"depth", 3, false}, {"reconciles_total", 7, true}, {"wait_seconds_count", 5, true},
		{"wait_seconds_sum", 2.5, true}, {"pause_sum", 0.25, true}, {"plain_total", 8, true},
	}
	if got := must(parseSamples([]byte(metricsPage), names))(t); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	_, err := parseSamples([]byte("<html>\n"), names)
	wantError(t, err, "line 1")
}

func TestScrapeSendsTheTokenOnlyOverHTTPS(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/metrics", http.StatusFound)
		case r.Header.Get("Authorization") != "Bearer granted":
			w.WriteHeader(http.StatusForbidden)
		default:
			_, _ = io.WriteString(w, metricsPage)
		}
	})
	secure, plain := httptest.NewTLSServer(handler), httptest.NewServer(handler)
	defer secure.Close()
	defer plain.Close()
	scrape := func(url, token string) ([]Sample, error) {
		p := Process{spec: scenario.Process{Metrics: []string{"depth"}}, install: &installation{}, launch: scenario.Launch{MetricsURL: url}, token: token}
		return p.Scrape(t.Context())
	}
	if got := must(scrape(secure.URL+"/metrics", "granted"))(t); len(got) != 1 {
		t.Errorf("got %v", got)
	}
	if got := must(scrape("", ""))(t); got != nil {
		t.Errorf("with no URL: got %v", got)
	}
	_, err := scrape(secure.URL+"/metrics", "other")
	wantError(t, err, "403", "non-resource URL /metrics")
	_, err = scrape(plain.URL+"/metrics", "granted")
	wantError(t, err, "403")
	_, err = scrape(secure.URL+"/moved", "granted")
	wantError(t, err, "302")
}

func refusal(user, namespace string) string {
	return fmt.Sprintf(`jobs.batch is forbidden: User %q cannot get resource "jobs/status" in API group "batch" in the namespace %q`, user, namespace)
}

func TestDenialsInAnyLogFormat(t *testing.T) {
	want := refusal("me", "a")
	named := strings.Replace(want, "jobs.batch", `jobs.batch "one"`, 1)
	var d denialLog
	complete := strings.Join([]string{
		"E0101 failed: " + want, `{"error":` + strconv.Quote(named) + "}", strconv.Quote(strconv.Quote(want)),
		refusal("somebody", "b"), `pods "p" is forbidden: exceeded quota`, "",
	}, "\n")
	d.scan(strings.NewReader(complete+refusal("me", "unfinished")), "me")
	if !slices.Equal(d.found, []string{want}) || d.offset != int64(len(complete)) {
		t.Errorf("got %q at offset %d, want %q at %d", d.found, d.offset, want, len(complete))
	}
	for i := range 3 * maxDenials {
		d.scan(strings.NewReader(refusal("me", strconv.Itoa(i))+"\n"), "me")
	}
	if len(d.found) != maxDenials {
		t.Errorf("got %d denials, want %d", len(d.found), maxDenials)
	}
}

func FuzzDenials(f *testing.F) {
	f.Add(refusal("me", "a") + "\n")
	f.Add(strconv.Quote(refusal("me", "a")) + "\n is forbidden: \\\"")
	f.Fuzz(func(t *testing.T, text string) {
		var d denialLog
		d.scan(strings.NewReader(text), "me")
		for _, message := range d.found {
			if !strings.Contains(message, `User "me" cannot`) || strings.Contains(message, "\n") {
				t.Errorf("got %q", message)
			}
		}
	})
}
