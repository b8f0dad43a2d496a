package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/text/atomicfile"
)

func TestInconclusiveFailsOnlyWhenStrict(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("GITHUB_STEP_SUMMARY", "")
	for side, factor := range map[string]int{"base": 1, "head": 2} {
		for _, seconds := range []int{1, 2, 4, 8, 16} {
			text := fmt.Sprintf(`{"schemaVersion": 1, "scenario": "s", "verdict": "passed", "steps": [{"name": "a", "verdict": "passed", "seconds": %d}]}`, factor*seconds)
			if err := atomicfile.Write(filepath.Join(side, fmt.Sprintf("run-1%02d", seconds), "result.json"), []byte(text)); err != nil {
				t.Fatal(err)
			}
		}
	}
	for _, test := range []struct {
		line, says string
		code       int
	}{
		{"compare base head", "INCONCLUSIVE", exitPassed},
		{"compare base head --strict", "INCONCLUSIVE", exitFailed},
		{"compare base head --strict --threshold 150%", "NO REGRESSION", exitPassed},
		{"compare base head --strict --floor 5s", "NO REGRESSION", exitPassed},
		{"compare base head --all --floor 5s", "+100%", exitPassed},
		{"run smoke --versus pods=1 --baseline base", "neither --baseline nor --sweep", exitBadInput},
		{"run smoke --versus pods=1 --sweep nodes=1,2", "neither --baseline nor --sweep", exitBadInput},
		{"run smoke --versus pods=1 --keep", "one run only", exitBadInput},
		{"run smoke --versus pods=1 --repeat 501", "at most 1,000 runs", exitBadInput},
		{"run smoke --versus=", "must be name=value", exitBadInput},
		{"run smoke --versus pod=1", "--versus pod: the scenario has no such parameter", exitBadInput},
		{"run smoke --versus pods=few", "--versus pods=few: must be a whole number", exitBadInput},
		{"run smoke --versus pods=1 --out .", "base holds the results of another command", exitBadInput},
		{"run smoke --strict", "needs --baseline", exitBadInput},
	} {
		var out strings.Builder
		if code := Main(strings.Fields(test.line), Streams{Out: &out, Err: &out}); code != test.code || !strings.Contains(out.String(), test.says) {
			t.Errorf("%s: exit %d, want %d and %q:\n%s", test.line, code, test.code, test.says, &out)
		}
	}
}
