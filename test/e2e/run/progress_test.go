package run

import (
	"os"
	"testing"

	"github.com/scalesim/scalesim/test/e2e"
)

func TestProgressShowsPodsThatAreNotReadyYet(t *testing.T) {
	t.Parallel()
	gated := e2e.Deployment("gated", 3, "schedulingGates: [{name: example.com/queue}], "+e2e.Container)
	file := e2e.Scenario(t, twoNodes+"- {name: web, apply: {objects: ["+gated+", "+e2e.Deployment("free", 2, e2e.Container)+"]}}")
	run := shared.Start(t, "", "run", file, "--name", "default").Reaches("2 of 5 pods Ready (5 created, 3 gated, 2 bound)")
	if err := run.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	run.Exits(130)
}
