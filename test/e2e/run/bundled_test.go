package run

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/scenarios"
	"github.com/scalesim/scalesim/test/e2e"
)

// runAnywhere uses the host's cluster unless the scenario needs one to itself.
func runAnywhere(t *testing.T, host *e2e.User, code int, text string, args ...string) *e2e.Command {
	t.Helper()
	if strings.Contains(text, "\ncluster:") {
		return e2e.NewUser(t).Run(t, code, args...)
	}
	return host.Run(t, code, append(args, "--name", "default")...)
}

var everyProfile = flag.Bool("every-profile", false, "run every bundled scenario in every profile")

// alsoIn has the scenarios that run in other profiles than fast, which runs them all.
var alsoIn = map[string][]string{"turbo": {"smoke", "rolling-update", "batch-jobs", "gpu-racks", "node-drain"}, "stock": {"smoke", "rolling-update"}}

// Each must get the same verdict in every profile, and again when it is replayed.
func TestBundledScenarios(t *testing.T) {
	t.Parallel()
	stock := e2e.NewUser(t)
	stock.Run(t, 0, "up", "--profile", "stock", "--nodes", "0", "--pods", "0")
	for profile, host := range map[string]*e2e.User{"fast": shared, "turbo": sharedTurbo, "stock": stock} {
		t.Run(profile, func(t *testing.T) {
			t.Parallel()
			testBundledScenarios(t, profile, host)
		})
	}
}

func testBundledScenarios(t *testing.T, profile string, host *e2e.User) {
	var sizes map[string]struct{ Small, Impossible map[string]string }
	if err := yaml.Unmarshal(e2e.Must(os.ReadFile("../../../scenarios/testdata/small.yaml"))(t), &sizes); err != nil {
		t.Fatal(err)
	}
	whyImpossible := map[string]string{"zone-outage": "unschedulable", "node-drain": "disruption budget", "churn": "quota"}
	for _, name := range scenarios.Names() {
		if profile != "fast" && !*everyProfile && !slices.Contains(alsoIn[profile], name) {
			continue
		}
		run := func(t *testing.T, code int, sets ...map[string]string) *e2e.Command {
			t.Parallel()
			args, values := []string{"run", name, "--record", "--profile", profile}, map[string]string{}
			for _, set := range sets {
				maps.Copy(values, set)
			}
			for key, value := range values {
				args = append(args, "--set", key+"="+value)
			}
			text, _ := scenarios.Read(name)
			live := runAnywhere(t, host, code, string(text), args...)
			var replayed result.Result
			e2e.Must(0, json.Unmarshal([]byte(host.Run(t, code, "replay", live.OutDir(), "-o", "json").Out.String()), &replayed))(t)
			if diff := cmp.Diff(live.Result().Steps, replayed.Steps, cmpopts.EquateEmpty(), cmp.AllowUnexported(result.Check{})); diff != "" {
				t.Errorf("the replay differs: %s", diff)
			}
			return live
		}
		t.Run(name, func(t *testing.T) {
			res := run(t, 0, sizes[name].Small).Result()
			e2e.Equal(t, "verdict", res.Verdict, result.Passed)
			e2e.Equal(t, "a time series", len(res.Series) > 0, true)
		})
		if why := whyImpossible[name]; why != "" {
			t.Run(name+" cannot recover", func(t *testing.T) { run(t, 1, sizes[name].Small, sizes[name].Impossible).Says(why) })
		}
	}
}

func TestExamplesInTheDocsPass(t *testing.T) {
	t.Parallel()
	page := string(e2e.Must(os.ReadFile("../../../docs/scenarios.md"))(t))
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page, -1)
	if len(examples) == 0 {
		t.Fatal("no example was found")
	}
	for i, example := range examples {
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			t.Parallel()
			runAnywhere(t, shared, 0, example[1], "run", e2e.File(t, "example.yaml", example[1])).Says("PASSED")
		})
	}
}
