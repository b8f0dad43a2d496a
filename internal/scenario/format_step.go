package scenario

type stepSpec struct {
	Written
	Name    string                 `json:"name" jsonschema:"required" doc:"Unique, and usable as a label value."`
	When    *bool                  `json:"when" doc:"false leaves the step out."`
	Expect  *expectSpec            `json:"expect" doc:"Exact counts that must hold when the step ends."`
	Limits  map[string]oneOrMore   `json:"limits" doc:"Bounds on measurements. A bare value is an upper bound."`
	GroupBy string                 `json:"groupBy" doc:"A label of the applied objects, by which workload metrics are split."`
	Timeout Period                 `json:"timeout"`
	Wait    Deferred[waitOrSwitch] `json:"wait" doc:"A mapping is the wait verb; false lets another verb go on without waiting."`

	// verb holds the keys of each verb that was written, or nil if they could not be read.
	verb map[string]any
	// isBranch is set for one of a parallel's steps.
	isBranch bool
}

// Steps is a list of steps, kept as written until its variables are known.
type Steps = Deferred[[]*stepSpec]

// PaceKeys are the keys of a verb that may be paced.
type PaceKeys struct {
	Rate   rate   `json:"rate" doc:"Such as 20/s or 600/m."`
	RampTo rate   `json:"rampTo" doc:"The rate at the last request."`
	Pacing string `json:"pacing" jsonschema:"enum=steady,enum=poisson"`
}

// PodsKeys say how fake pods behave.
type PodsKeys struct {
	Written
	StartDelay     *duration `json:"startDelay" doc:"From bound to Running."`
	StartDelayMax  *duration `json:"startDelayMax" doc:"Draw the delay between startDelay and this."`
	Jitter         *duration `json:"jitter" doc:"Add up to this much to startDelay."`
	RunTime        *runTime  `json:"runTime" doc:"How long containers run, or forever."`
	RunTimeMax     *duration `json:"runTimeMax" doc:"Draw the run time between runTime and this."`
	ExitCode       *int      `json:"exitCode" jsonschema:"minimum=0,maximum=255"`
	FailurePercent *Share    `json:"failurePercent" doc:"The share of pods that fail."`
	ReadinessGates string    `json:"readinessGates" jsonschema:"enum=honor"`
	References     string    `json:"references" jsonschema:"enum=honor" doc:"Wait for the pod's ConfigMaps and Secrets."`
	ImagePull      string    `json:"imagePull" jsonschema:"enum=fail"`
	RestartDelay   *duration `json:"restartDelay" doc:"How long a crashed container stays down."`

	Usage *usageSpec `json:"usage" doc:"What the metrics API reports for each pod."`
}

type expectSpec struct {
	Written
	PodsReady     *int             `json:"podsReady" jsonschema:"minimum=0"`
	PodsCompleted *int             `json:"podsCompleted" jsonschema:"minimum=0"`
	PodsPending   *int             `json:"podsPending" jsonschema:"minimum=0" doc:"Pods that are unschedulable, gated or cannot pull their image."`
	PodsFailed    *int             `json:"podsFailed" jsonschema:"minimum=0"`
	State         StateName        `json:"state" doc:"Replaces each kind's goal."`
	Condition     string           `json:"condition" doc:"A CEL condition that each object of the step must meet, in place of its kind's goal."`
	States        map[string]int   `json:"states" doc:"How many objects must end in each state."`
	Placement     []*placementSpec `json:"placement"`
	MayFallShort  []string         `json:"mayFallShort" doc:"Earlier apply steps whose workloads this step may leave short of their goals, as by preempting them."`
}

type placementSpec struct {
	Written
	GroupBy      string `json:"groupBy" doc:"A pod label. Default: the applied object that owns the pod."`
	AllOrNothing bool   `json:"allOrNothing" doc:"Every pod of a group is bound, or none."`
	BindWithin   Period `json:"bindWithin" doc:"With allOrNothing: how long a group may be partly bound. Default 30s."`
	Within       string `json:"within" doc:"A node label of which each group uses one value."`
	Spread       string `json:"spread" doc:"A node label over which each group is spread."`
	MaxSkew      *int   `json:"maxSkew" jsonschema:"minimum=0" doc:"With spread. Default 1."`
}
