package scenario

type stepSpec struct {
	written
	Name    string                 `json:"name" jsonschema:"required" doc:"Unique, and usable as a label value."`
	Expect  *expectSpec            `json:"expect" doc:"Exact counts that must hold when the step ends."`
	Limits  map[string]oneOrMore   `json:"limits" doc:"Bounds on measurements. A bare value is an upper bound."`
	Timeout period                 `json:"timeout"`
	Wait    deferred[waitOrSwitch] `json:"wait" doc:"A mapping is the wait verb; false lets another verb go on without waiting."`

	Apply       *applySpec            `json:"apply" doc:"Create objects."`
	Scale       *scaleSpec            `json:"scale" doc:"Set the replicas of an earlier step's objects."`
	Patch       *patchSpec            `json:"patch" doc:"Change an earlier step's objects."`
	Delete      *deleteSpec           `json:"delete" doc:"Remove an earlier step's objects and await their dependants."`
	Hold        *holdSpec             `json:"hold" doc:"Require expectations to stay true for a time."`
	Repeat      *repeatSpec           `json:"repeat" doc:"Run steps several times."`
	Parallel    deferred[[]*stepSpec] `json:"parallel" doc:"Run steps at the same time."`
	Exec        *execSpec             `json:"exec" doc:"Run a command with KUBECONFIG set to the cluster."`
	Restart     *restartSpec          `json:"restart" doc:"Stop and start a process under test."`
	AddNodes    *poolSpec             `json:"addNodes" doc:"Create another pool."`
	FailNodes   *nodeFaultSpec        `json:"failNodes" doc:"Stop the heartbeats of nodes."`
	HealNodes   *undoSpec             `json:"healNodes" doc:"Bring failed nodes back."`
	DeleteNodes *nodeFaultSpec        `json:"deleteNodes" doc:"Delete nodes."`
	Cordon      *nodeFaultSpec        `json:"cordon" doc:"Make nodes unschedulable."`
	Uncordon    *undoSpec             `json:"uncordon" doc:"Make cordoned or drained nodes schedulable."`
	Drain       *nodeFaultSpec        `json:"drain" doc:"Cordon nodes and evict their pods."`
	KillPods    *podFaultSpec         `json:"killPods" doc:"Delete Ready pods."`
	EvictPods   *podFaultSpec         `json:"evictPods" doc:"Evict Ready pods, honouring disruption budgets."`
	CrashPods   *podFaultSpec         `json:"crashPods" doc:"Crash the containers of Ready pods."`
	Churn       *churnSpec            `json:"churn" doc:"Delete random Ready pods at a rate."`
}

// verbs lists the keys of stepSpec of which a step has exactly one.
var verbs = []string{
	"apply", "scale", "patch", "delete", "wait", "hold", "repeat", "parallel", "exec", "restart", "addNodes",
	"failNodes", "healNodes", "deleteNodes", "cordon", "uncordon", "drain", "killPods", "evictPods", "crashPods", "churn",
}

type paceSpec struct {
	Rate   rate   `json:"rate" doc:"Such as 20/s or 600/m."`
	RampTo rate   `json:"rampTo" doc:"The rate at the last request."`
	Pacing string `json:"pacing" jsonschema:"enum=steady,enum=poisson"`
}

type applySpec struct {
	written
	File    string              `json:"file" doc:"A file, folder or kustomization, relative to the scenario."`
	Object  deferred[mapping]   `json:"object"`
	Objects deferred[[]mapping] `json:"objects"`
	Count   int                 `json:"count" jsonschema:"minimum=1,maximum=1000000" doc:"Copies to make; index counts them from 0."`
	paceSpec
	Namespaces  int                 `json:"namespaces" jsonschema:"minimum=1,maximum=10000" doc:"Spread the copies over this many namespaces."`
	PodSelector map[string]string   `json:"podSelector" doc:"Picks the step's pods in place of owner references."`
	Pods        deferred[*podsSpec] `json:"pods" doc:"How the fake pods behave."`
}

type podsSpec struct {
	written
	StartDelay     *duration `json:"startDelay" doc:"From bound to Running."`
	StartDelayMax  *duration `json:"startDelayMax" doc:"Draw the delay between startDelay and this."`
	Jitter         *duration `json:"jitter" doc:"Add up to this much to startDelay."`
	RunTime        *runTime  `json:"runTime" doc:"How long containers run, or forever."`
	RunTimeMax     *duration `json:"runTimeMax" doc:"Draw the run time between runTime and this."`
	ExitCode       *int      `json:"exitCode" jsonschema:"minimum=0,maximum=255"`
	FailurePercent *share    `json:"failurePercent" doc:"The share of pods that fail."`
	ReadinessGates string    `json:"readinessGates" jsonschema:"enum=honor"`
	ImagePull      string    `json:"imagePull" jsonschema:"enum=fail"`
	RestartDelay   *duration `json:"restartDelay" doc:"How long a crashed container stays down."`
}

type scaleSpec struct {
	written
	Target   string `json:"target" jsonschema:"required" doc:"An earlier apply step."`
	Replicas int    `json:"replicas" jsonschema:"required,minimum=0,maximum=1000000" doc:"Of each object."`
	paceSpec
}

type patchSpec struct {
	written
	Target string             `json:"target" jsonschema:"required" doc:"An earlier apply step."`
	Kind   string             `json:"kind" doc:"Patch only the target's objects of this kind."`
	Type   string             `json:"type" jsonschema:"enum=strategic,enum=merge,enum=json"`
	Body   deferred[anything] `json:"body" jsonschema:"required" doc:"A mapping, or for type json a list of operations."`
	paceSpec
}

type deleteSpec struct {
	written
	Target string `json:"target" jsonschema:"required" doc:"An earlier apply step."`
	paceSpec
}

type waitSpec struct {
	written
	Target     string            `json:"target" doc:"An earlier apply step."`
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Namespace  string            `json:"namespace" doc:"Default: the run's namespaces."`
	Selector   map[string]string `json:"selector"`
	Count      *int              `json:"count" jsonschema:"minimum=0" doc:"Exactly how many objects must match."`
	State      stateName         `json:"state"`
	Condition  string            `json:"condition" doc:"A CEL condition on each object."`
}

type holdSpec struct {
	written
	Target   string `json:"target" doc:"An earlier apply step. Default: everything."`
	Duration period `json:"duration" jsonschema:"required"`
}

type repeatSpec struct {
	written
	Times    int                   `json:"times" jsonschema:"minimum=1,maximum=1000000"`
	Duration period                `json:"duration" doc:"Start iterations until this has passed."`
	Steps    deferred[[]*stepSpec] `json:"steps" jsonschema:"required"`
	Soak     *soakSpec             `json:"soak" doc:"Compare late iterations with early ones."`
}

type soakSpec struct {
	written
	MaxSlowdown      *percent `json:"maxSlowdown" doc:"Default 50%."`
	MaxMemoryGrowth  *percent `json:"maxMemoryGrowth" doc:"Default 25%."`
	MaxLeakedObjects int      `json:"maxLeakedObjects" jsonschema:"minimum=0" doc:"Default 0."`
}

type execSpec struct {
	written
	Command deferred[[]string]          `json:"command" jsonschema:"required" doc:"The program and its arguments. No shell is used."`
	Env     deferred[map[string]string] `json:"env"`
	Dir     string                      `json:"dir" doc:"Working folder. Default: the scenario's."`
}

type restartSpec struct {
	written
	Process string `json:"process" jsonschema:"required"`
}

type amountSpec struct {
	Count   int    `json:"count" jsonschema:"minimum=1,maximum=1000000"`
	Percent *share `json:"percent"`
}

type nodeFaultSpec struct {
	written
	Pool   string            `json:"pool"`
	Labels map[string]string `json:"labels"`
	Domain string            `json:"domain" doc:"A topology label: pick whole domains rather than nodes."`
	amountSpec
}

type undoSpec struct {
	written
	Target string `json:"target" doc:"The earlier step whose nodes to restore. Default: all such steps."`
}

type podFaultSpec struct {
	written
	Target string            `json:"target" doc:"An earlier apply step. Default: everything."`
	Labels map[string]string `json:"labels"`
	amountSpec
}

type churnSpec struct {
	written
	Target   string            `json:"target" doc:"An earlier apply step. Default: everything."`
	Labels   map[string]string `json:"labels"`
	Duration period            `json:"duration" jsonschema:"required"`
	paceSpec
}

type expectSpec struct {
	written
	PodsReady     *int             `json:"podsReady" jsonschema:"minimum=0"`
	PodsCompleted *int             `json:"podsCompleted" jsonschema:"minimum=0"`
	PodsPending   *int             `json:"podsPending" jsonschema:"minimum=0" doc:"Pods that are unschedulable, gated or cannot pull their image."`
	PodsFailed    *int             `json:"podsFailed" jsonschema:"minimum=0"`
	State         stateName        `json:"state" doc:"Replaces each kind's goal."`
	States        map[string]int   `json:"states" doc:"How many objects must end in each state."`
	Placement     []*placementSpec `json:"placement"`
}

type placementSpec struct {
	written
	GroupBy      string `json:"groupBy" doc:"A pod label. Default: the applied object that owns the pod."`
	AllOrNothing bool   `json:"allOrNothing" doc:"Every pod of a group is bound, or none."`
	Within       string `json:"within" doc:"A node label of which each group uses one value."`
	Spread       string `json:"spread" doc:"A node label over which each group is spread."`
	MaxSkew      *int   `json:"maxSkew" jsonschema:"minimum=0" doc:"With spread. Default 1."`
}
