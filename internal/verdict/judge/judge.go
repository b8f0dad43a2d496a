// Package judge decides every verdict. It folds a timeline into its private state, and
// each step's checks and diagnosis follow from the step's goal and that timeline alone.
// Apply is the only way in. There is no client, clock, lock or goroutine here.
//
// A step that cannot be decided yet says what it Needs. Whoever runs it gathers that
// evidence and appends it to the timeline.
package judge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Judge is the state that a timeline has led to.
type Judge struct {
	world *world.World
	run   timeline.RunStarted
	// result has the parts that are about the whole run.
	result result.Result
	series metric.Thinned[result.Point]

	// running lists the steps that have not ended, the oldest first.
	running   []*step
	sequences map[timeline.ID]*sequence
	// leaves counts the sequences that run side by side, and branches those of parallel steps.
	leaves, branches int

	// synced is the time up to which the timeline is known to lack nothing.
	synced   time.Duration
	gaps     int
	silences silences
	// ticking says that ticks have begun, so that time never passes without an entry.
	ticking bool
	// abort, once set, ends every step.
	abort error
	ended *timeline.RunEnded

	namespaces sets.Set[string]
	operators  check.Operators
	baseline   timeline.Inventory
	copy       copied
	// unawaited records the allocation since steps with wait: false left workloads, for the step that will wait for them.
	unawaited *world.Allocation
	// unawaitedLags are those of the traces among those steps.
	unawaitedLags []check.Doubt
	ranCommand    bool
	// metered spans the readings of the scenario's steps.
	metered *world.Span
	// Each of these is said once.
	starved, distorted bool
	lostNamed          int
	notices            []string
}

// New returns a judge that has seen nothing.
func New() *Judge {
	return &Judge{world: world.New(world.Options{}), sequences: map[timeline.ID]*sequence{0: newSequence(nil, "")}, leaves: 1, namespaces: sets.New[string]()}
}

// Apply takes in the timeline's next entry. It fails only for one that no run can have written.
func (j *Judge) Apply(entry timeline.Entry) error {
	if j.ticking {
		j.silences.notePause(j.world.Now+skippedBy(entry), entry.At)
	}
	if entry.Late {
		j.gaps++
	}
	for _, event := range entry.Events {
		if j.world.Apply(entry, event) || j.applyToRun(entry.Step, event) {
			continue
		}
		if s := j.step(entry.Step); s == nil || !s.apply(event) {
			return fmt.Errorf("step %d can have no %T here", entry.Step, event)
		}
	}
	j.world.Advance(entry.At)
	for _, s := range j.running {
		s.proceed()
	}
	j.abort = cmp.Or(j.abort, j.operators.Check())
	// A wait may fail for lost nodes much later, so they are named at once.
	for ; j.lostNamed < min(text.Examples, len(j.world.Vanished)); j.lostNamed++ {
		j.notices = append(j.notices, "node "+j.world.Vanished[j.lostNamed]+" was deleted by something else")
	}
	return nil
}

func (j *Judge) step(id timeline.ID) *step {
	if i := slices.IndexFunc(j.running, func(s *step) bool { return s.id == id }); i >= 0 {
		return j.running[i]
	}
	return nil
}

// applyToRun reports whether an event is one that needs no running step.
func (j *Judge) applyToRun(id timeline.ID, event timeline.Event) bool {
	switch e := event.(type) {
	case timeline.RunStarted:
		j.run, j.world.Options = e, world.Options{Owner: e.Owner, SharedNodes: e.SharedNodes}
	case timeline.NamespaceUsed:
		j.namespaces.Insert(e.Name)
		if e.Deleted {
			j.namespaces.Delete(e.Name)
		}
	case timeline.NodeAdopted:
		j.result.Nodes++
	case timeline.OperatorsExpected:
		operators, err := check.FindOperators(j.world, e.Installed)
		j.operators, j.abort = operators, cmp.Or(j.abort, err)
	case timeline.SetupEnded:
		j.result.Nodes, j.result.SetupSeconds = len(j.environment().Fleet(j.world)), metric.InSeconds(j.world.Now)
	case timeline.Tick:
		j.tick()
	case timeline.Jumped:
		j.jump(e.By)
	case timeline.Silence:
		j.silences.note(e, j.world.Now)
	case timeline.Denied:
		j.abort = cmp.Or(j.abort, error(check.Denials(e.Process, e.User, e.Requests)))
	case timeline.Warned:
		j.warn("%s", e.Text)
	case timeline.StepStarted:
		return j.startStep(id, e)
	case timeline.StepSkipped:
		return j.skipStep(e)
	case timeline.Listed:
		if id == 0 {
			j.baseline = e.Objects
		}
		return id == 0
	case timeline.Metered:
		if id == 0 {
			j.closeRun(e)
		}
		return id == 0
	case timeline.RunEnded:
		j.ended = &e
	default:
		return false
	}
	return true
}

func (j *Judge) tick() {
	j.ticking = true
	j.plot()
	if length, who := j.silences.lasting(j.world.Now); length > maxSilence {
		j.abort = cmp.Or(j.abort, fmt.Errorf("the cluster stopped answering: %s has been silent for %s", who, length.Round(time.Second)))
	}
	for _, s := range j.running {
		s.tick()
	}
}

func (j *Judge) plot() {
	pods := j.world.All.Pods
	j.series.Add(result.Point{
		At: metric.InSeconds(j.world.Now), Created: pods.Exist, Bound: pods.Bound, Ready: pods.Ready, Completed: pods.Completed, NodesReady: j.world.NodesReady,
	})
}

func (j *Judge) closeRun(cost timeline.Metered) {
	j.plot()
	j.result.Components = cost.Components
	if j.metered != nil {
		j.result.NodeUse = check.NodeUse(j.world, j.environment(), j.metered.From, j.metered.To)
	}
	for _, doubt := range check.Doubts(j.world, j.gaps) {
		j.unreliable("%s", doubt)
	}
	j.checkStarved(cost, "the run")
	if j.sequences[0].err != nil {
		return
	}
	// A run passes without these, so it speaks up.
	behind := check.Behind(j.world)
	for _, step := range slices.Sorted(maps.Keys(behind)) {
		j.warn("step %s has wait: false, and the run ended before these were ready: %s", step, text.Few(behind[step]))
	}
}

// checkStarved returns the share of the machine that other programs took from the cluster, if that has starved it.
func (j *Judge) checkStarved(cost timeline.Metered, during string) (why string, others float64) {
	others, starved := check.Starved(cost.Machine, cost.To-cost.From-cost.Skipped)
	if !starved {
		return "", 0
	}
	why = fmt.Sprintf("the machine was starved during %s: other programs took %.0f%% of its CPU", during, others)
	if !j.starved {
		j.starved = true
		j.unreliable("%s", why)
	}
	// Those programs may be the user's own cluster, as with kind.
	if !j.run.Embedded {
		return "", 0
	}
	return why, others
}

func (j *Judge) environment() check.Environment {
	return check.Environment{Environment: j.run.Environment, Siblings: j.leaves > 1}
}

func (j *Judge) warn(format string, args ...any) {
	j.note(&j.result.Warnings, "", fmt.Sprintf(format, args...))
}

func (j *Judge) unreliable(format string, args ...any) {
	j.note(&j.result.Unreliable, "unreliable: ", fmt.Sprintf(format, args...))
}

// maxNotes bounds a result's warnings over a soak.
const maxNotes = 100

func (j *Judge) note(notes *[]string, prefix, note string) {
	if len(*notes) < maxNotes && !slices.Contains(*notes, note) {
		*notes, j.notices = append(*notes, note), append(j.notices, prefix+note)
	}
}

// Fill writes into a result all that has been judged.
func (j *Judge) Fill(out *result.Result) {
	own := &j.result
	out.Steps, out.Series, out.Components = append([]result.Step{}, j.sequences[0].results...), j.series.Items(), own.Components
	out.Nodes, out.SetupSeconds, out.NodeUse, out.Unreliable = own.Nodes, own.SetupSeconds, own.NodeUse, slices.Clone(own.Unreliable)
	out.Jumps, out.SkippedSeconds = own.Jumps, own.SkippedSeconds
	for _, warning := range own.Warnings {
		if !slices.Contains(out.Warnings, warning) {
			out.Warnings = append(out.Warnings, warning)
		}
	}
}
