package result

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/verdict/internal/sealed"
)

func TestACheckIsStoredAsWritten(t *testing.T) {
	made := NewCheck(sealed.Check{Name: "duration", Kind: "limit", Want: "<= 5s", Got: "6s", Verdict: string(Failed), Saw: new(3)})
	*made.Saw() = 0
	path := filepath.Join(t.TempDir(), FileName)
	check(t, (&Result{Scenario: "s", Verdict: Failed, Steps: []Step{{Checks: []Check{made}}}}).Save(path))
	stored := read(t, path)
	loaded, err := Load(path)
	check(t, err)
	if !cmp.Equal(loaded.Steps[0].Checks[0], made) || !strings.Contains(stored, `"want": "<= 5s"`) || !strings.Contains(stored, `"saw": 3`) {
		t.Errorf("read %+v from\n%s", loaded.Steps[0].Checks, stored)
	}
}

func TestAMalformedCheckHasItsLine(t *testing.T) {
	_, err := parse("r.json", []byte(`{"schemaVersion": 1, "scenario": "s", "verdict": "passed",
"steps": [{"checks": [{"name": "a"},
{"name": "b",
"saw": "many"}]}]}`))
	if want := "r.json:4: not a scalesim result: a check is malformed: unexpected string in saw"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
