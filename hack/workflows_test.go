package hack

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestWorkflowsShareTheirGoAndNoCache(t *testing.T) {
	module, err := os.ReadFile("../go.mod")
	check(t, err)
	files, err := filepath.Glob("../.github/workflows/*.yml")
	check(t, err)
	cachedBy := map[string]string{}
	for _, file := range files {
		var workflow struct {
			Jobs map[string]struct {
				Steps []struct {
					Uses string
					With struct {
						Version string `json:"go-version"`
						Latest  bool   `json:"check-latest"`
						Cache   *bool
						Key     string `json:"cache-dependency-path"`
					}
				}
			}
		}
		data, err := os.ReadFile(file)
		check(t, err)
		check(t, yaml.Unmarshal(data, &workflow))
		for name, job := range workflow.Jobs {
			for _, step := range job.Steps {
				if !strings.HasPrefix(step.Uses, "actions/setup-go@") {
					continue
				}
				if !strings.Contains(string(module), "\ngo "+step.With.Version+".") || !step.With.Latest {
					t.Errorf("%s: job %s does not use the latest patch of go.mod's Go", file, name)
				}
				if step.With.Cache != nil && !*step.With.Cache {
					continue
				}
				if other, taken := cachedBy[step.With.Key]; taken {
					t.Errorf("%s: job %s has the cache key of %s", file, name, other)
				}
				cachedBy[step.With.Key] = name
			}
		}
	}
	if len(cachedBy) == 0 {
		t.Error("no job with a cache was found")
	}
}
