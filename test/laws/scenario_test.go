//go:build laws

package laws

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
)

// mapping is a part of a scenario file. Its keys come from the schema, so it has no type of its own.
type mapping = map[string]any

// sample is a scenario in a form that is easy to change.
type sample struct {
	seed int
	// nodes is the size of the pool, and cpu how many pods each node holds.
	nodes, cpu int
	timeScale  float64
	// profile is that of its cluster, if that is not turbo.
	profile string
	// aside adds a pool that only bystanders tolerate.
	aside bool
	steps []step
	// files lie beside the scenario.
	files map[string]string
}

type step struct {
	name string
	verb *verbInfo
	// keys are the verb's. A verb that takes a single value has scalar instead.
	keys   mapping
	scalar any
	// inner and workloads are written as the keys steps and objects.
	inner     []step
	workloads []workload
	// wait is nil, false or "settled".
	wait           any
	expect, limits mapping
}

// workload has the labels app, which is its name, and group, which is its apply step's.
type workload struct {
	name, group, kind string
	replicas          int
	// urgent pods preempt the others.
	urgent bool
	// deadline is a Job's, in seconds.
	deadline int
}

const (
	pool, asideGroup = "main", "aside"
	urgentClass      = "urgent"
	// chartNamespace is replaced for each run, since runs at once cannot share a release.
	chartNamespace = "laws-chart"
)

func (w workload) isService() bool { return w.kind != "Job" }

func (w workload) object() mapping {
	labels := mapping{"app": w.name, "group": w.group}
	container := mapping{"name": "main", "image": "app:1"}
	pod := mapping{"containers": []any{container}}
	spec := mapping{"template": mapping{"metadata": mapping{"labels": labels}, "spec": pod}}
	object := mapping{"apiVersion": "apps/v1", "kind": w.kind, "metadata": mapping{"name": w.name, "labels": labels}, "spec": spec}
	if w.group == asideGroup {
		pod["nodeSelector"], pod["tolerations"] = mapping{"use": asideGroup}, []any{mapping{"key": asideGroup, "operator": "Exists"}}
	} else if w.isService() {
		container["resources"] = mapping{"requests": mapping{"cpu": 1}}
	}
	if w.urgent {
		pod["priorityClassName"] = urgentClass
	}
	if w.isService() {
		spec["replicas"], spec["selector"] = w.replicas, mapping{"matchLabels": mapping{"app": w.name}}
	}
	switch w.kind {
	case "Deployment": // A rollout then needs no spare room.
		spec["strategy"] = mapping{"rollingUpdate": mapping{"maxSurge": 0, "maxUnavailable": "100%"}}
	case "StatefulSet":
		spec["podManagementPolicy"] = "Parallel"
	case "Job":
		object["apiVersion"], pod["restartPolicy"], spec["completions"], spec["parallelism"] = "batch/v1", "Never", w.replicas, w.replicas
		if w.deadline > 0 {
			spec["activeDeadlineSeconds"] = w.deadline
		}
	}
	return object
}

func (s step) has(traits plan.Traits) bool { return s.verb.Traits.Has(traits) }
func (s step) hasChecks() bool             { return len(s.expect)+len(s.limits) > 0 }

func (s step) text(key string) string {
	text, _ := s.keys[key].(string)
	return text
}

func (s step) number(key string) int {
	number, _ := s.keys[key].(int)
	return number
}

// app is the workload that the step's labels pick, if they pick one.
func (s step) app() string {
	labels, _ := s.keys["labels"].(mapping)
	app, _ := labels["app"].(string)
	return app
}

func (s step) unchecked() step {
	s.expect, s.limits = nil, nil
	return s
}

// with returns the step with one key changed or, for nil, left out.
func (s step) with(key string, value any) step {
	s.keys = maps.Clone(s.keys)
	if s.keys[key] = value; value == nil {
		delete(s.keys, key)
	}
	return s
}

func (s step) objects() (objects []any) {
	for _, w := range s.workloads {
		objects = append(objects, w.object())
	}
	return objects
}

func (s step) written() mapping {
	var inner []any
	for _, child := range s.inner {
		inner = append(inner, child.written())
	}
	keys := mapping{}
	maps.Copy(keys, s.keys)
	out := mapping{"name": s.name, s.verb.Name: keys}
	switch {
	case s.scalar != nil:
		out[s.verb.Name] = s.scalar
	case s.verb.takesList:
		out[s.verb.Name] = inner
	case inner != nil:
		keys["steps"] = inner
	case s.workloads != nil && keys["file"] == nil:
		keys["objects"] = s.objects()
	}
	if s.wait != nil {
		out["wait"] = s.wait
	}
	for key, checks := range map[string]mapping{"expect": s.expect, "limits": s.limits} {
		if len(checks) > 0 {
			out[key] = checks
		}
	}
	return out
}

func toJSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // The values are all plain.
	}
	return strings.TrimSpace(text.String())
}

// String is the scenario file, with a step on each line.
func (s sample) String() string {
	pools := []any{mapping{"name": pool, "count": s.nodes, "resources": mapping{"cpu": s.cpu}}}
	if s.aside {
		pools = append(pools, mapping{"name": asideGroup, "count": 1, "labels": mapping{"use": asideGroup}, "taints": []any{mapping{"key": asideGroup, "effect": "NoSchedule"}}})
	}
	var text strings.Builder
	fmt.Fprintf(&text, "apiVersion: scalesim/v1\nkind: Scenario\nmetadata: {name: laws}\nseed: %d\ntimeScale: %v\nnodes: %s\nsteps:\n", s.seed, cmp.Or(s.timeScale, 1), toJSON(pools))
	for _, step := range s.steps {
		fmt.Fprintf(&text, "- %s\n", toJSON(step.written()))
	}
	return text.String()
}

// valid asks the product. Files are not written yet, so the objects that they hold stand in for them.
func (s sample) valid() error {
	for i, step := range s.steps {
		if step.keys["file"] != nil {
			s = s.replace(i, step.with("file", nil))
		}
	}
	_, err := scenario.Parse("laws.yaml", []byte(s.String()), nil, verb.Table)
	return err
}

// replace returns the sample with some steps in place of its i'th.
func (s sample) replace(i int, steps ...step) sample {
	s.steps = slices.Concat(s.steps[:i], steps, s.steps[i+1:])
	return s
}

func (s sample) then(steps ...step) sample {
	s.steps = slices.Concat(s.steps, steps)
	return s
}

// flatten lists steps and all that are inside them.
func flatten(steps []step) (all []step) {
	for _, s := range steps {
		all = append(append(all, s), flatten(s.inner)...)
	}
	return all
}

func (s sample) anyStep(matches func(step) bool) bool {
	return slices.ContainsFunc(flatten(s.steps), matches)
}

// verbs lists those that the sample uses, each once.
func (s sample) verbs() (names []string) {
	for _, step := range flatten(s.steps) {
		if !step.isProbe() {
			names = append(names, step.verb.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
