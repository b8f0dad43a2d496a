package scenario_test

import "testing"

func TestProgramsAndRestartsThatCannotWork(t *testing.T) {
	const step = "\nsteps: [{name: a, $EXEC}]"
	for text, want := range map[string]string{
		`processes: [{name: a}]` + step:                                                      "needs a binary or a command",
		`processes: [{name: a, binary: x, command: [x]}]` + step:                             "not both",
		`processes: [{name: a, command: [x], args: [y]}]` + step:                             "args goes with binary",
		`processes: [{name: a, command: [x], container: y}]` + step:                          "container goes with binary",
		`processes: [{name: a, binary: [x, y]}]` + step:                                      "binary must be text",
		`processes: [{name: a, binary: x, args: ["${{ process.ports.http }}"]}]` + step:      "http",
		afterWorkloads(`{name: a, restart: {process: operator, signal: STOP}}`):              "signal must be SIGHUP, SIGINT, SIGKILL",
		afterWorkloads(`{name: a, restart: {process: operator, binary: ./absent}}`):          "does not exist: build it first",
		afterWorkloads(`{name: a, restart: {process: operator, downtime: 1m}, wait: false}`): "put both steps in a parallel",
		afterWorkloads(`{name: a, restart: {process: operator, downtime: 1m}, timeout: 9s}`): "timeout must be longer",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := load(text, nil)
			wantProblems(t, err, want)
		})
	}
}
