package state_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/result/recording"
)

var update = flag.Bool("update", false, "rewrite the golden states of the recordings")

// The recordings are of live controllers, made with `run --record`: Kubernetes'
// own by `go test ./test/e2e/run -run RealControllers -update`, and JobSet's
// by examples/jobset. A golden file lists the states that each object went through.
func TestRecordedControllers(t *testing.T) {
	for _, name := range []string{"kubernetes", "jobset"} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join("testdata", "recorded", name)
			got := statesOf(t, path+".jsonl")
			if *update {
				if err := os.WriteFile(path+".golden", []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path + ".golden")
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("states (-want +got):\n%s", diff)
			}
		})
	}
}

func statesOf(t *testing.T, path string) string {
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	flows := map[string][]string{}
	err = recording.Read(file, func(frame recording.Frame) error {
		object, reading := unstructured.Unstructured{Object: frame.Object}, state.Builtin().Classify(frame.Object)
		if reading.State == state.Undefined {
			t.Errorf("line %d is Undefined: %s", frame.Line, reading.Reason)
		}
		name := object.GetKind() + "/" + object.GetName()
		flows[name] = append(flows[name], string(reading.State))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for name, states := range flows {
		lines = append(lines, fmt.Sprintf("%s: %s\n", name, strings.Join(slices.Compact(states), " ")))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
