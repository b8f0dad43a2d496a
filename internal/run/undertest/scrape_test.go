package undertest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/pprof"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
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
`

func scrapeOnce(t *testing.T, s *Scraper) []result.Scraped {
	t.Helper()
	samples, _, err := s.Scrape(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return metric.Scraped("", metric.Totals{}.After(samples).Since(metric.Totals{}), s.process.Metrics())
}

func TestParseSamples(t *testing.T) {
	names := strings.Fields("depth reconciles_total absent wait_seconds wait_seconds_count wait_seconds_sum pause pause_sum plain_total")
	var got []string
	for _, sample := range must(parseSamples([]byte(metricsPage), func(name string) bool { return slices.Contains(names, name) }))(t) {
		got = append(got, fmt.Sprint(sample.Selector, " ", sample.Value, " ", sample.Counter))
	}
	slices.Sort(got)
	want := []string{
		"depth 3 false", "pause_sum 0.25 true", "plain_total 8 true", `reconciles_total{result="error"} 2 true`, `reconciles_total{result="success"} 5 true`,
		`wait_seconds_count{queue="a"} 4 true`, `wait_seconds_count{queue="b"} 1 true`, `wait_seconds_sum{queue="a"} 1.5 true`, `wait_seconds_sum{queue="b"} 1 true`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	_, err := parseSamples([]byte("<html>\n"), nil)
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
	scrape := func(url, own, readers string) ([]metric.Sample, error) {
		p := Process{spec: scenario.Process{Metrics: []string{"depth"}}, install: &installation{}, launch: scenario.Launch{MetricsURL: url}, token: own}
		samples, _, err := (&Scraper{process: &p, token: readers}).Scrape(t.Context())
		return samples, err
	}
	for _, tokens := range [][2]string{{"granted", ""}, {"granted", "other"}, {"other", "granted"}} {
		if got := must(scrape(secure.URL+"/metrics", tokens[0], tokens[1]))(t); len(got) != 1 {
			t.Errorf("with the tokens %q: got %v", tokens, got)
		}
	}
	_, err := scrape(secure.URL+"/metrics", "other", "")
	wantError(t, err, "403", "non-resource URL /metrics")
	_, err = scrape(plain.URL+"/metrics", "granted", "granted")
	wantError(t, err, "403")
	_, err = scrape(secure.URL+"/moved", "granted", "granted")
	wantError(t, err, "302")
}

func TestMetricsAreFoundAmongOtherPorts(t *testing.T) {
	var asked atomic.Int32
	serve := func(start func(http.Handler) *httptest.Server, token, page string) int {
		server := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			asked.Add(1)
			switch {
			case page == "":
				http.NotFound(w, r)
			case r.Header.Get("Authorization") != token:
				w.WriteHeader(http.StatusUnauthorized)
			default:
				_, _ = io.WriteString(w, page)
			}
		}))
		t.Cleanup(server.Close)
		return server.Listener.Addr().(*net.TCPAddr).Port
	}
	const operators = "certwatcher_read_certificate_total 0\n"
	others := []int{serve(httptest.NewTLSServer, "", ""), serve(httptest.NewServer, "", "<html>"), serve(httptest.NewServer, "", metricsPage+"workqueue_depth 0\n")}
	var named []string
	find := func(token string, ports ...int) (s *Scraper, page []byte, err error) {
		s = (&Process{token: "its own", spec: scenario.Process{Metrics: named}}).Scraper()
		s.token = token
		page, err = s.find(t.Context(), slices.Concat(others, ports))
		return s, page, err
	}
	protected := serve(httptest.NewTLSServer, "Bearer reader", operators)
	for _, port := range []int{serve(httptest.NewServer, "", operators), protected} {
		if s, page, err := find("reader", port); string(page) != operators || !strings.Contains(s.found, strconv.Itoa(port)) {
			t.Errorf("got %q at %q, %v", page, s.found, err)
		}
	}
	_, _, err := find("", protected, serve(httptest.NewTLSServer, "Bearer its own", operators))
	wantError(t, err, "401", "set metrics.url")

	s, page, err := find("reader")
	before := asked.Load()
	if again, _ := s.find(t.Context(), others); page != nil || err != nil || again != nil || asked.Load() != before {
		t.Errorf("with no such port: got %q, %v and %d more requests", page, err, asked.Load()-before)
	}

	named = []string{"depth"}
	if _, page, err := find("reader"); !strings.HasPrefix(string(page), metricsPage) {
		t.Errorf("with a named metric: got %q, %v", page, err)
	}
	if _, page, err := find("reader", protected); string(page) != operators {
		t.Errorf("with a named metric on an earlier port: got %q, %v", page, err)
	}
}

//go:noinline
func spin(until time.Time) {
	for time.Now().Before(until) {
		runtime.KeepAlive(until)
	}
}

func TestACPUProfileCoversJustItsStretch(t *testing.T) {
	for _, start := range []func(http.Handler) *httptest.Server{httptest.NewServer, httptest.NewTLSServer} {
		server := start(http.HandlerFunc(pprof.Profile))
		defer server.Close()
		p := &Process{spec: scenario.Process{Name: "op", Profiles: []string{cpuProfile}}, launch: scenario.Launch{PprofURL: server.URL}}
		record := func(length time.Duration) CPUProfile {
			finish := p.RecordCPU(t.Context())
			spin(time.Now().Add(length))
			return must(finish(t.Context()))(t)
		}
		spun := func(cpu *profile.Profile) bool { return strings.Contains(cpu.String(), "undertest.spin") }
		var busy CPUProfile
		eventually(t, "a sample", func() bool {
			busy = record(100 * time.Millisecond)
			return spun(busy.merged)
		})
		idle := must(p.RecordCPU(t.Context())(t.Context()))(t)
		if spun(idle.merged) {
			t.Error("a later stretch has the earlier one's samples")
		}
		dir := t.TempDir()
		if err := errors.Join(p.SaveCPU(dir, "cycle", busy), p.SaveCPU(dir, "cycle", idle)); err != nil {
			t.Fatal(err)
		}
		saved := must(profile.ParseData(must(os.ReadFile(filepath.Join(dir, "op-cycle-cpu.pprof")))(t)))(t)
		if !spun(saved) || saved.DurationNanos != busy.merged.DurationNanos+idle.merged.DurationNanos {
			t.Errorf("the file is not the sum of both:\n%s", saved)
		}
	}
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
