package kwok

import "github.com/scalesim/scalesim/internal/sim/stage"

// IsStage and CheckStages are other names for stage.Is and stage.Check.
var (
	IsStage     = stage.Is
	CheckStages = stage.Check
)
