package main

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

var (
	everyAudit = flag.Bool("every-audit", false, "audit the operator with each set of faults, and not only the first two")
	keepAudits = flag.String("keep-audits", "", "write the audits' results into this folder")
)

// Faults share an audit unless one would hide another.
func TestAuditFindsEachFault(t *testing.T) {
	t.Parallel()
	binary, operator := testcluster.Binary(t), testcluster.Operator(t)
	audits := []struct {
		name   string
		faults []string
		// want has each finding's ID and subject.
		want []string
	}{
		{"wasteful", []string{rewriteStatus, listAll, leak, noRetry}, []string{"leftovers ConfigMap", "needless-writes ", "superlinear list deployments.apps", "unsafe-retry lost"}},
		{"looping", []string{idleWrites, hoardSecrets}, []string{"idle-writes writes", "unfiltered-cache secrets"}},
		{"sound", []string{"none"}, nil},
		{"forgetful", []string{lostWork, stuckFinalizer}, []string{"leftovers " + finalizer, "unsafe-restart lost"}},
		{"slow", []string{throttled}, []string{"throttled "}},
		{"leaking", []string{slowLeak}, []string{"leftovers memory"}},
		{"hungry", []string{memory}, []string{"memory-limit "}},
		{"refused", []string{forbiddenIgnored}, []string{"denied create secrets"}},
	}
	if !*everyAudit {
		audits = audits[:2]
	}
	for _, audit := range audits {
		t.Run(audit.name, func(t *testing.T) {
			t.Parallel()
			out := t.TempDir()
			if *keepAudits != "" {
				out = filepath.Join(*keepAudits, audit.name)
			}
			cmd := exec.CommandContext(t.Context(), binary, "audit", "--binary", operator, "--sample", "testdata/sample.yaml", "--out", out, "-o", "json", "--size", "70",
				"-f", "testdata/chart", "-f", "testdata/manifests/crd.yaml", "-f", "testdata/manifests/webhooks.yaml", "--set", "faults={"+strings.Join(audit.faults, ",")+"}")
			if slices.Contains(audit.faults, hoardSecrets) { // few Secrets reach this limit
				cmd.Args = append(cmd.Args, "--set", "memory=32Mi")
			}
			var log strings.Builder
			cmd.Env, cmd.Stderr = append(os.Environ(), "SCALESIM_HOME="+t.TempDir()), &log
			printed, err := cmd.Output()
			t.Log(log.String())
			if want := min(1, len(audit.want)); cmd.ProcessState.ExitCode() != want {
				t.Errorf("got %v, want exit code %d", err, want)
			}
			var got result.Result
			if err := json.Unmarshal(printed, &got); err != nil {
				t.Fatal(err)
			}
			var found []string
			for _, finding := range got.Findings {
				found = append(found, finding.ID+" "+finding.Subject)
			}
			if slices.Sort(found); !slices.Equal(found, audit.want) {
				t.Errorf("got the findings %q, want %q", found, audit.want)
			}
			if stored, err := result.Load(filepath.Join(out, result.FileName)); err != nil || stored.Verdict != got.Verdict || len(stored.Findings) != len(found) {
				t.Errorf("result.json differs from what was printed: %v", err)
			}
		})
	}
}
