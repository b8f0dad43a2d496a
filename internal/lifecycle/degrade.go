package lifecycle

import (
	"errors"
	"fmt"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
)

// checkDegradations refuses a degradeAPI that could not single out its process.
func (t Target) checkDegradations(planned *scenario.Plan) error {
	var problems []error
	plan.Walk(planned.Steps, func(step plan.Step) {
		action, degrades := step.Action.(*verb.DegradeAPI)
		if !degrades {
			return
		}
		if t.Existing != nil {
			problems = append(problems, fmt.Errorf("step %s uses degradeAPI, which only the embedded cluster can do: leave out --kubeconfig and --context", step.Name))
		}
		if other := undertest.SharesAccount(planned.Processes, action.Process); other != "" {
			problems = append(problems, fmt.Errorf("step %s cannot degrade the API for process %s alone: process %s has the same ServiceAccount", step.Name, action.Process, other))
		}
	})
	return errors.Join(problems...)
}
