package report

import (
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestStartsAndReadsAreShown(t *testing.T) {
	watch := result.Call{Verb: "watch", Resource: "secrets", Reads: []result.Read{
		{Query: result.Query{Scope: result.ScopeCluster, MetadataOnly: true}, Objects: 3000, Bytes: 2_500_000},
		{Query: result.Query{Scope: result.ScopeNamespace, LabelSelector: "idle"}, Bytes: 100},
	}}
	r := &result.Result{
		Verdict: result.Failed,
		Processes: []result.Process{{Name: "manager", MemoryLimitBytes: 64 << 20, Startup: &result.Startup{
			Process: "manager", Ready: true, Seconds: 1.5, PeakMemoryBytes: 40 << 20, API: &result.ClientCost{Requests: 12, Bytes: 1500},
		}}},
		Steps: []result.Step{{
			Name: "crash", Verdict: result.Failed, Startup: &result.Startup{Process: "manager", PeakMemoryBytes: 90 << 20},
			API: []result.ClientCost{{Client: "manager", Calls: []result.Call{watch}}},
		}},
	}
	var out strings.Builder
	if err := Markdown(&out, r); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(strings.NewReplacer("|", " ", `\`, "").Replace(out.String())), " ")
	for text, want := range map[string]bool{
		"first manager 1.50s 40Mi 64Mi 12 1.5 kB": true, "crash manager never 90Mi 64Mi": true,
		"crash manager watch secrets (metadata) cluster none 0 3,000 2.5 MB": true, "idle": false, "0 watch": false,
	} {
		if strings.Contains(got, text) != want {
			t.Errorf("%q is shown: %t, want %t, in\n%s", text, !want, want, out.String())
		}
	}
}
