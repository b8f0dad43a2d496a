package scenario

import "github.com/scalesim/scalesim/internal/plan"

type (
	Step              = plan.Step
	Traits            = plan.Traits
	Pace              = plan.Pace
	Soak              = plan.Soak
	Expect            = plan.Expect
	Placement         = plan.Placement
	Limit             = plan.Limit
	InstalledOperator = plan.InstalledOperator
)

const (
	Creates       = plan.Creates
	Removes       = plan.Removes
	TimesPods     = plan.TimesPods
	OnlyWaits     = plan.OnlyWaits
	Fault         = plan.Fault
	Gradual       = plan.Gradual
	PicksNodes    = plan.PicksNodes
	SilencesNodes = plan.SilencesNodes
	Throughout    = plan.Throughout
	RunsToEnd     = plan.RunsToEnd
	Nests         = plan.Nests
)

var Walk = plan.Walk
