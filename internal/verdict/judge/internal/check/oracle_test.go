package check

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// The oracle knows a history as plain records, and recounts them from nothing at
// every question. It shares no code with the world or the judge.

type truePod struct {
	owner      int
	life, node string
}

type trueApp struct{ replicas, generation, observed, pods, available int }

type truth struct {
	apps []trueApp
	pods map[string]truePod
	// linked says whose ReplicaSet is known to be its own.
	linked map[int]bool
}

func (t truth) count(app int, lives ...string) (n int) {
	for _, pod := range t.pods {
		if (app < 0 || pod.owner == app) && t.linked[pod.owner] && slices.Contains(lives, pod.life) {
			n++
		}
	}
	return n
}

func (t truth) whole() bool {
	for i, app := range t.apps {
		if app.observed < app.generation || app.available < app.replicas || app.pods < app.replicas ||
			t.count(i, "Ready") != app.replicas || t.count(i, "Pending", "Refused", "Running", "Deleting") > 0 {
			return false
		}
	}
	return true
}

// delivery is one event, as the judge gets it and as the oracle does.
type delivery struct {
	events []timeline.Event
	record func(*truth)
}

// history makes a random life for some Deployments, as one stream for each watch.
type history struct {
	random      *rand.Rand
	testCluster *testCluster
	actual      truth
	streams     [3][]delivery
	made        int
}

func (h *history) emit(stream int, record func(*truth), events ...timeline.Event) {
	record(&h.actual)
	h.streams[stream] = append(h.streams[stream], delivery{events, record})
}

func (h *history) movePod(name string, pod truePod, life string) {
	pod.life = life
	if life == "Ready" && pod.node == "" {
		pod.node = []string{"a1", "a2", "b1", "c1"}[h.random.IntN(4)]
	}
	events := podEvents(name, fmt.Sprint("set", pod.owner), life, pod.node)
	h.emit(0, func(t *truth) { t.pods[name] = pod }, events...)
}

func (h *history) reportStatus(i int) {
	app := h.actual.apps[i]
	app.observed, app.pods, app.available = app.generation, h.actual.count(i, "Pending", "Refused", "Ready", "Running"), h.actual.count(i, "Ready")
	content := h.testCluster.write("Deployment", fmt.Sprint("app", i), "status", available(int64(app.observed), app.pods, app.available))
	h.emit(1, func(t *truth) { t.apps[i] = app }, content)
}

var nextLives = map[string][]string{
	"Pending": {"Ready", "Ready", "Ready", "Refused"}, "Refused": {"Ready", "Refused", "Deleting"},
	"Ready": {"Ready", "Ready", "Ready", "Ready", "Running", "Deleting", "Failed"}, "Running": {"Ready"}, "Deleting": {"Gone"},
}

func (h *history) play(moves int) {
	for range moves {
		i := h.random.IntN(len(h.actual.apps))
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(h.actual.pods)), func(name string) bool { return nextLives[h.actual.pods[name].life] == nil })
		switch choice := h.random.IntN(4); {
		case choice == 0:
			h.reportStatus(i)
		case h.actual.count(i, "Pending", "Refused", "Ready", "Running") < h.actual.apps[i].replicas:
			h.made++
			h.movePod(fmt.Sprint("pod", h.made), truePod{owner: i}, "Pending")
		case len(names) > 0:
			name := names[h.random.IntN(len(names))]
			lives := nextLives[h.actual.pods[name].life]
			h.movePod(name, h.actual.pods[name], lives[h.random.IntN(len(lives))])
		}
	}
}

// deliver hands the streams over in any order that watches allow, often with one far behind.
func (h *history) deliver(seen *truth, after func()) {
	weights := [3]int{1 + h.random.IntN(20), 1 + h.random.IntN(20), 1 + h.random.IntN(20)}
	for len(h.streams[0])+len(h.streams[1])+len(h.streams[2]) > 0 {
		if i := h.random.IntN(3); len(h.streams[i]) > 0 && h.random.IntN(20) < weights[i] {
			h.testCluster.see(h.streams[i][0].events...)
			h.streams[i][0].record(seen)
			h.streams[i] = h.streams[i][1:]
			after()
		}
	}
}

func newHistory(seed uint64) (h *history, seen *truth) {
	h = &history{random: rand.New(rand.NewPCG(seed, 11)), testCluster: newCluster(), actual: truth{pods: map[string]truePod{}, linked: map[int]bool{}}}
	for i := range 1 + h.random.IntN(2) {
		app := trueApp{replicas: 1 + h.random.IntN(3), generation: 1}
		h.testCluster.apply("Deployment", fmt.Sprint("app", i), fmt.Sprintf(`{"replicas":%d}`, app.replicas))
		h.actual.apps = append(h.actual.apps, app)
		set := &metav1.ObjectMeta{UID: types.UID(fmt.Sprint("set", i)), OwnerReferences: []metav1.OwnerReference{{UID: types.UID(fmt.Sprint("app", i))}}}
		h.emit(2, func(t *truth) { t.linked[i] = true }, timeline.OwnerSeen{Metadata: timeline.MetadataOf("ReplicaSet", set)})
	}
	return h, &truth{apps: slices.Clone(h.actual.apps), pods: map[string]truePod{}, linked: map[int]bool{}}
}

const histories = 400

func TestGoalsAgreeWithTheOracleAfterEveryEvent(t *testing.T) {
	outcomes := map[bool]int{}
	for seed := range uint64(histories) {
		h, seen := newHistory(seed)
		failed := h.random.IntN(2)
		plain, counted := h.testCluster.goal(Criteria{}), h.testCluster.goal(Criteria{Expect: plan.Expect{PodsFailed: &failed}})
		h.play(10 + h.random.IntN(40))
		h.deliver(seen, func() {
			if plain.Reached() != seen.whole() || counted.Reached() != (seen.whole() && seen.count(-1, "Failed") == failed) {
				t.Fatalf("seed %d: the judge says %v and %v of %+v", seed, plain.Reached(), counted.Reached(), seen)
			}
		})
		// However the watches lagged, a current view gives the true verdict.
		if plain.Reached() != h.actual.whole() {
			t.Fatalf("seed %d: the judge says %v of %+v", seed, plain.Reached(), h.actual)
		}
		outcomes[plain.Reached()]++
		// And a failure accounts for every pod that is missing.
		missing, explained := 0, 0
		for i, app := range h.actual.apps {
			missing += app.replicas - h.actual.count(i, "Ready")
		}
		d := plain.Explain(Environment{})
		for _, cause := range d.Failure("").Causes {
			explained += cause.Count
		}
		if explained < missing || explained == 0 != plain.Reached() {
			t.Fatalf("seed %d: %d pods are missing, and the diagnosis is %v", seed, missing, d.Failure(""))
		}
	}
	if min(outcomes[true], outcomes[false]) < histories/20 {
		t.Errorf("the histories are one-sided: %v", outcomes)
	}
}

func TestTheWholeTimeAgreesWithTheOracle(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(histories) {
		h, seen := newHistory(seed)
		h.play(30)
		h.deliver(seen, func() {})

		had, worst, dipped, split := map[int]int{}, 100.0, false, false
		for i := range seen.apps {
			had[i] = seen.count(i, "Ready")
		}
		total := seen.count(-1, "Ready")
		look := func() {
			for i := range seen.apps {
				if had[i] > 0 {
					worst = min(worst, 100*float64(seen.count(i, "Ready"))/float64(had[i]))
				}
				zones := map[byte]bool{}
				for _, pod := range seen.pods {
					if pod.owner == i && pod.node != "" && pod.life != "Deleting" && pod.life != "Gone" {
						zones[pod.node[0]] = true
					}
				}
				split = split || len(zones) > 1
			}
			dipped = dipped || seen.count(-1, "Ready") != total
		}
		s := h.testCluster
		hold, availability := NewHold(s.World, s.All, plan.Expect{PodsReady: &total}, time.Hour), NewAvailability(s.World, s.All)
		placement := Placement{World: s.World, Group: s.All, Began: s.Now, Throughout: true}
		look()
		h.play(h.random.IntN(8))
		h.deliver(seen, look)

		share, broken := availability.Close(everything), placement.Broken([]plan.Placement{{Within: "zone"}})
		if share == nil != (total == 0) || share != nil && *share != worst {
			t.Fatalf("seed %d: availability is not %v%% with %d pods", seed, worst, total)
		}
		if hold.Broken != nil != dipped || len(broken) > 0 != split {
			t.Fatalf("seed %d: dipped %v and split %v, but the judge says %v and %v", seed, dipped, split, hold.Broken, broken)
		}
		outcomes[fmt.Sprint(dipped, split)]++
	}
	if len(outcomes) < 4 {
		t.Errorf("the histories are one-sided: %v", outcomes)
	}
}

// BenchmarkEvent shows that an event costs the same whatever the size of the goal.
func BenchmarkEvent(b *testing.B) {
	for _, objects := range []int{100, 10_000} {
		b.Run(fmt.Sprint(objects), func(b *testing.B) {
			s := newCluster()
			for i := range objects {
				s.Track(world.Answer{Request: world.Request{By: s.step}, Object: read(s.write("Deployment", fmt.Sprint("app", i), "spec", "{}"))})
			}
			g := s.goal(Criteria{})
			g.Reached()
			for i := 0; b.Loop(); i++ {
				s.pod("app0-0", []string{"Ready", "Running"}[i%2], "a1")
				g.Reached()
			}
		})
	}
}
