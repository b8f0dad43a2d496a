package state

import (
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/scalesim/scalesim/internal/text/redact"
)

type testCase struct {
	name, reason string
	is, goal     State
	object       map[string]any
}

func parse(t testing.TB, text string) map[string]any {
	t.Helper()
	var object map[string]any
	if err := yaml.UnmarshalStrict([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func loadCases(t testing.TB) []testCase {
	t.Helper()
	var cases []testCase
	for _, file := range []string{"testdata/kubernetes.yaml", "testdata/operators.yaml"} {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for heading, situations := range parse(t, string(data)) {
			for situation, object := range situations.(map[string]any) {
				cases = append(cases, newCase(heading, situation, object.(map[string]any)))
			}
		}
	}
	slices.SortFunc(cases, func(a, b testCase) int { return strings.Compare(a.name, b.name) })
	return cases
}

func newCase(heading, situation string, object map[string]any) testCase {
	take := func(key string) string {
		value, _ := object[key].(string)
		delete(object, key)
		return value
	}
	object["apiVersion"], object["kind"], _ = strings.Cut(heading, " ")
	metadata := map[string]any{"generation": int64(1)}
	given, _ := object["metadata"].(map[string]any)
	maps.Copy(metadata, given)
	object["metadata"] = metadata
	conditions, _ := field(object, "status.conditions").([]any)
	for i, condition := range conditions {
		if short, ok := condition.(string); ok {
			name, rest, _ := strings.Cut(short, "=")
			parts := strings.Split(rest+"//", "/")
			conditions[i] = map[string]any{"type": name, "status": parts[0], "reason": parts[1], "message": parts[2]}
		}
	}
	return testCase{name: heading + " " + situation, is: State(take("is")), goal: State(take("goal")), reason: take("reason"), object: object}
}

// A recording holds redacted objects, and must replay to the same states.
func TestRedactedObjectsKeepTheirStatesAndGoals(t *testing.T) {
	for _, c := range loadCases(t) {
		kept := redact.Object(c.object)
		if is, goal := Builtin().Classify(kept), Builtin().Goal(kept); is.State != c.is || goal != Builtin().Goal(c.object) {
			t.Errorf("%s is %v with the goal %s", c.name, is, goal)
		}
	}
}

func TestCases(t *testing.T) {
	for _, c := range loadCases(t) {
		t.Run(c.name, func(t *testing.T) {
			got := Builtin().Classify(c.object)
			if got.State != c.is || got.Reason == "" || !strings.Contains(got.Reason, c.reason) {
				t.Errorf("got %v, want %s with a reason containing %q", got, c.is, c.reason)
			}
			if goal := Builtin().Goal(c.object); c.goal != "" && goal != c.goal {
				t.Errorf("goal is %s, want %s", goal, c.goal)
			}
			if c.is != Undefined && !Builtin().CanReach(groupKindOf(c.object), c.is) {
				t.Errorf("CanReach denies %s", c.is)
			}
		})
	}
}

func TestEveryBundledKindStartsInitializing(t *testing.T) {
	for gk := range Builtin().kinds {
		want := Initializing
		if gk.Kind == "CronJob" || Builtin().Kind(gk).Passive {
			want = Running
		}
		if got := Builtin().Classify(map[string]any{"apiVersion": gk.WithVersion("v9").GroupVersion().String(), "kind": gk.Kind}); got.State != want {
			t.Errorf("%s: got %v, want %s", gk, got, want)
		}
	}
}

// Controllers omit fields freely, so no bundled rule may depend on one being there.
func TestAbsentFieldsNeverBreakARule(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range loadCases(t) {
		if c.is == Undefined {
			continue
		}
		kind := Builtin().lookup(groupKindOf(c.object))
		for range 50 {
			object := thin(random, c.object).(map[string]any)
			if _, _, err := kind.match(bind(object)); err != nil {
				t.Fatalf("%s: %v in %v", c.name, err, object)
			}
			for _, goal := range kind.goals {
				if _, err := goal.when.eval(bind(object)); err != nil {
					t.Fatalf("%s: %v in %v", c.name, err, object)
				}
			}
		}
	}
}

// thin copies a value without about a fifth of its fields.
func thin(random *rand.Rand, value any) any {
	switch value := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if random.IntN(5) > 0 {
				kept[key] = thin(random, value[key])
			}
		}
		return kept
	case []any:
		var kept []any
		for _, item := range value {
			kept = append(kept, thin(random, item))
		}
		return kept
	}
	return value
}

func TestKinds(t *testing.T) {
	tests := []struct {
		kind        string
		want        Kind
		unreachable State
	}{
		{"Deployment.apps", Kind{Goal: Running, Timeout: 5 * time.Minute, HasRules: true}, Completed},
		{"StatefulSet.apps", Kind{Goal: Running, Timeout: 5 * time.Minute, HasRules: true}, Failed},
		{"Job.batch", Kind{Goal: Completed, Timeout: 10 * time.Minute, HasRules: true}, Undefined},
		{"Secret", Kind{Goal: Running, Timeout: 5 * time.Minute, Passive: true}, Initializing},
		{"Gateway.gateway.networking.k8s.io", Kind{Goal: Running, Timeout: 5 * time.Minute}, Completed},
	}
	for _, test := range tests {
		gk := schema.ParseGroupKind(test.kind)
		if got := Builtin().Kind(gk); got != test.want {
			t.Errorf("%s: got %+v, want %+v", gk, got, test.want)
		}
		if Builtin().CanReach(gk, test.unreachable) {
			t.Errorf("%s can reach %s", gk, test.unreachable)
		}
	}
}

func TestUndefinedQuotesABoundedStatus(t *testing.T) {
	got := Builtin().Classify(parse(t, "{apiVersion: a.io/v1, kind: A, status: {message: "+strings.Repeat("é", 5000)+"}}"))
	if got.State != Undefined || len(got.Reason) > maxReason || !utf8.ValidString(got.Reason) || !strings.Contains(got.Reason, `{"message":"éé`) {
		t.Errorf("got %v", got)
	}
	if got := Builtin().Classify(nil); got.State != Undefined {
		t.Errorf("nil: got %v", got)
	}
}

func TestConcurrentUse(t *testing.T) {
	cases := loadCases(t)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for _, c := range cases {
				if got := Builtin().Classify(c.object); got.State != c.is {
					t.Errorf("%s: got %v", c.name, got)
				}
			}
		})
	}
	group.Wait()
}

func FuzzClassify(f *testing.F) {
	f.Add("{apiVersion: v1, kind: Pod, status: {phase: Failed, containerStatuses: [1, null]}}")
	f.Add("{apiVersion: batch/v1, kind: Job, spec: [], status: {conditions: {a: b}, active: 1.5}}")
	f.Add("{apiVersion: a.io/v1, kind: A, status: text}")
	f.Fuzz(func(t *testing.T, text string) {
		var object map[string]any
		if yaml.Unmarshal([]byte(text), &object) != nil {
			return
		}
		got := Builtin().Classify(object)
		if !slices.Contains(All(), got.State) || len(got.Reason) > maxReason || strings.ContainsAny(got.Reason, "\t\r\n") {
			t.Errorf("got %q", got)
		}
		if goal := Builtin().Goal(object); !Builtin().CanReach(groupKindOf(object), goal) {
			t.Errorf("the goal %s cannot be reached", goal)
		}
	})
}

func BenchmarkClassify(b *testing.B) {
	for _, c := range loadCases(b) {
		if slices.Contains([]string{"apps/v1 Deployment starting", "apps/v1 Deployment available", "batch/v1 Job active"}, c.name) {
			b.Run(c.name, func(b *testing.B) {
				Builtin().Classify(c.object)
				b.ReportAllocs()
				for b.Loop() {
					Builtin().Classify(c.object)
				}
			})
		}
	}
}
