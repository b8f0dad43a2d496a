package scenario_test

import "testing"

func TestQueueKeysThatCannotWork(t *testing.T) {
	for steps, want := range map[string]string{
		`{name: a, apply: {object: $JOB}, groupBy: team}`:                                      `none of the step's objects has the label "team"`,
		`{name: a, apply: {object: $JOB}, groupBy: "a b"}`:                                     `groupBy "a b"`,
		`{name: a, apply: {object: $JOB}, groupBy: scalesim/step, wait: false}`:                "move it to a later wait step",
		`{name: a, apply: {object: $JOB}, limits: {groups.x.wait.p99: 1s}}`:                    "the step needs a groupBy",
		`{name: a, apply: {object: $JOB}, limits: {wait: 1s}}`:                                 "add a percentile",
		`{name: a, apply: {object: $JOB}, limits: {utilization.nvidia.com/gpu: 80%}}`:          `write ">= 80%"`,
		`{name: a, apply: {object: $MAP}, limits: {wait.p99: 1s}}`:                             "the step's objects have no pods",
		`{name: a, apply: {object: $WEB}, limits: {completion.p99: 1s}}`:                       "never complete",
		`{name: a, repeat: {duration: 1s, steps: [{name: b, $EXEC}]}, limits: {evictions: 0}}`: "keeps no workloads",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := load(afterWorkloads(steps), nil)
			wantProblems(t, err, want)
		})
	}
}
