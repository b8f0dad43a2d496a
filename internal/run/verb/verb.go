// Package verb holds what a scenario's steps can do. Each verb is one file, with
// its keys, their validation and its action, and one row of the table.
package verb

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

const (
	fault     = plan.Fault | plan.TimesPods
	nests     = plan.Nests | plan.RunsToEnd
	timesPods = plan.TimesPods
)

// Table lists the verbs.
var Table = scenario.Verbs{
	row("apply", plan.Creates|timesPods, readApply, "Create objects."),
	row("scale", timesPods, readScale, "Set or multiply the replicas of an earlier step's objects."),
	row("patch", timesPods, readPatch, "Change an earlier step's objects."),
	row("load", timesPods, readLoad, "Set the CPU and memory that an earlier step's Ready pods use together."),
	row("delete", plan.Removes|timesPods, readDelete, "Remove an earlier step's objects and await their dependants."),
	row("wait", plan.OnlyWaits|timesPods, readWait, "Wait for objects to reach a state."),
	row("hold", plan.Throughout|plan.RunsToEnd, readHold, "Require expectations to stay true for a time."),
	row("sleep", plan.RunsToEnd, readSleep, "Let time pass."),
	row("restore", plan.RunsToEnd, readRestore, "Create another cluster's nodes, or its pods for later steps' controllers to adopt."),
	row("settle", plan.RunsToEnd, readSettle, "Wait until the processes under test have nothing left to do."),
	row("match", plan.OnlyWaits|timesPods|plan.RunsToEnd, readMatch, "Require the workloads to stand as in the cluster that they were copied from."),
	row("repeat", nests, readRepeat, "Run steps several times."),
	row("parallel", nests, readParallel, "Run steps at the same time."),
	row("steps", nests, readSteps, "Run steps in turn, as one branch of a parallel."),
	row("exec", plan.RunsToEnd, readExec, "Run a command with KUBECONFIG set to the cluster."),
	row("restart", 0, readRestart, "Stop and start a process under test."),
	row("degradeAPI", plan.Background|plan.RunsToEnd, readDegradeAPI, "Make the API server slow, failing or stale for one process."),
	row("addNodes", plan.WritesNodes|timesPods, readAddNodes, "Create another pool."),
	row("patchNodes", plan.WritesNodes|timesPods, readPatchNodes, "Change the conditions, labels or taints of nodes."),
	row("failNodes", fault|plan.SilencesNodes, readFailNodes, "Stop the heartbeats of nodes."),
	row("healNodes", fault, readHealNodes, "Bring failed nodes back."),
	row("deleteNodes", fault, readDeleteNodes, "Delete nodes."),
	row("cordon", plan.PicksNodes, readCordon, "Make nodes unschedulable."),
	row("uncordon", timesPods, readUncordon, "Make cordoned or drained nodes schedulable."),
	row("drain", fault|plan.Gradual, readDrain, "Cordon nodes and evict their pods."),
	row("killPods", fault, readKillPods, "Delete Ready pods."),
	row("evictPods", fault, readEvictPods, "Evict Ready pods, honouring disruption budgets."),
	row("crashPods", fault, readCrashPods, "Crash the containers of Ready pods."),
	row("churn", fault|plan.Gradual, readChurn, "Delete random Ready pods at a rate."),
}

// row makes the compiler check that a verb has an action.
func row[K any](name string, traits plan.Traits, read func(*scenario.Draft, *K) engine.Action, doc string) *scenario.Verb {
	return scenario.Define(name, traits, read, doc)
}

// Step is a step that no file describes.
func Step(name, verb string, action engine.Action) plan.Step {
	i := slices.IndexFunc(Table, func(v *scenario.Verb) bool { return v.Name == verb })
	return plan.Step{Name: name, Verb: verb, Traits: Table[i].Traits, Action: action}
}

// ask puts one question to the judge.
func ask[T any](s *engine.Step, question func(judge.View) T) (answer T) {
	s.Ask(func(v judge.View) { answer = question(v) })
	return answer
}

// countObjects has the result give the number of the step's objects as they are now.
func countObjects(s *engine.Step) {
	s.Append(timeline.ActsOn{Objects: len(ask(s, judge.View.Objects))})
}

func uidsOf(pods []judge.Pod) (uids []types.UID) {
	for _, pod := range pods {
		uids = append(uids, pod.UID)
	}
	return uids
}
