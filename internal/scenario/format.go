package scenario

// The structs in this file and in format_step.go are the file format. Both the
// decoder and the JSON Schema are driven by their tags.

type scenarioSpec struct {
	Written
	Schema     string                        `json:"$schema" doc:"Ignored; lets an editor find this schema."`
	APIVersion string                        `json:"apiVersion" jsonschema:"required,enum=scalesim/v1"`
	Kind       string                        `json:"kind" jsonschema:"required,enum=Scenario"`
	Metadata   *metadataSpec                 `json:"metadata" jsonschema:"required"`
	Params     Deferred[map[string]Anything] `json:"params" doc:"Defaults that --set overrides."`
	Seed       *int64                        `json:"seed" doc:"Drives every random choice. Default 1."`
	TimeScale  timeScale                     `json:"timeScale" doc:"Arrivals and pods' delays and run times pass this much faster. Default 1. auto skips idle time instead."`
	Cluster    *clusterSpec                  `json:"cluster" doc:"Settings of the embedded control plane."`
	Nodes      []*PoolKeys                   `json:"nodes" doc:"Pools of fake nodes."`
	Rules      []Deferred[fileOrInline]      `json:"rules" doc:"State rules: file names or inline rule sets."`
	Stages     []Deferred[fileOrInline]      `json:"stages" doc:"KWOK Stage objects: file names or inline objects."`
	Processes  []*processSpec                `json:"processes" doc:"Local commands under test."`
	Installed  []*installedSpec              `json:"installed" doc:"Operators already in the cluster, whose pods must not restart."`
	Steps      Steps                         `json:"steps" jsonschema:"required"`
}

type metadataSpec struct {
	Written
	Name        string       `json:"name" jsonschema:"required"`
	Description optionalText `json:"description"`
}

type clusterSpec struct {
	Written
	FeatureGates      map[string]bool        `json:"featureGates"`
	APIGroups         map[string]bool        `json:"apiGroups" doc:"API versions to switch on or off, such as resource.k8s.io/v1alpha3."`
	Flags             *flagsSpec             `json:"flags" doc:"Extra flags of each component."`
	Scheduler         Deferred[fileOrInline] `json:"scheduler" doc:"A KubeSchedulerConfiguration, or the name of its file."`
	NodeGracePeriod   Period                 `json:"nodeGracePeriod" doc:"How long a silent node stays Ready."`
	DefaultToleration *duration              `json:"defaultToleration" doc:"How long pods stay on a node that is not Ready."`
	NodeStartDelay    duration               `json:"nodeStartDelay" doc:"How long a node that somebody else creates takes to become Ready."`
	KubernetesVersion string                 `json:"kubernetesVersion" doc:"The minor release to emulate, such as 1.34."`
	Events            bool                   `json:"events" doc:"Keep Normal events, and write those of a kubelet."`
	APICost           bool                   `json:"apiCost" doc:"Count each client's requests."`
}

type flagsSpec struct {
	Written
	APIServer         map[string]string `json:"kube-apiserver"`
	ControllerManager map[string]string `json:"kube-controller-manager"`
	Scheduler         map[string]string `json:"kube-scheduler"`
}

// PoolKeys are the keys of a pool of nodes.
type PoolKeys struct {
	Written
	Name       string            `json:"name" jsonschema:"required"`
	Count      int               `json:"count" jsonschema:"required,minimum=0,maximum=262111"`
	Resources  Quantities        `json:"resources" doc:"Of each node, laid over 64 CPU, 512Gi and 110 pods."`
	Labels     map[string]string `json:"labels"`
	Taints     []*taintSpec      `json:"taints"`
	Topology   []*levelSpec      `json:"topology" doc:"Outermost first; each level splits the one above."`
	Devices    []*devicesSpec    `json:"devices" doc:"Of each node, for dynamic resource allocation."`
	ProviderID string            `json:"providerID" doc:"A prefix to which each node's name is appended."`
	Untainted  bool              `json:"untainted" doc:"Leave out the fake-node taint on an existing cluster."`
	Pad        padding           `json:"pad" doc:"Makes each node this much larger, such as 15kB."`
}

type taintSpec struct {
	Written
	Key    string       `json:"key" jsonschema:"required"`
	Value  optionalText `json:"value"`
	Effect string       `json:"effect" jsonschema:"required,enum=NoSchedule,enum=PreferNoSchedule,enum=NoExecute"`
}

type levelSpec struct {
	Written
	Label string `json:"label" jsonschema:"required"`
	Count int    `json:"count" jsonschema:"required,minimum=1,maximum=1000000" doc:"Parts in each domain of the level above."`
}

type processSpec struct {
	Written
	Name           string                      `json:"name" jsonschema:"required"`
	Command        Deferred[[]string]          `json:"command" doc:"The program and its arguments. No shell is used."`
	Binary         string                      `json:"binary" doc:"In place of command: a program that gets all else from the Deployment's container."`
	Args           Deferred[[]string]          `json:"args" doc:"Arguments of the binary, after the container's."`
	Container      string                      `json:"container" doc:"The container that the binary stands in for, if there are several."`
	Env            Deferred[map[string]string] `json:"env"`
	Dir            string                      `json:"dir" doc:"Working folder. Default: the scenario's."`
	Manifests      Deferred[sources]           `json:"manifests" doc:"Install manifests: files, folders, kustomizations or charts."`
	Replaces       string                      `json:"replaces" doc:"The Deployment to leave out. Default: the only one."`
	ServiceAccount string                      `json:"serviceAccount" doc:"namespace/name. Default: the replaced Deployment's."`
	Ports          []*located                  `json:"ports" doc:"Names of free ports to pick; webhook always exists."`
	Files          Deferred[map[string]string] `json:"files" doc:"Text to write into process.dir, by file name."`
	Ready          Deferred[string]            `json:"ready" doc:"A loopback URL that answers once the process is ready."`
	Metrics        *metricsSpec                `json:"metrics"`
	Pprof          *pprofSpec                  `json:"pprof"`
	StartTimeout   Period                      `json:"startTimeout" doc:"Default 1m."`
	ReactsWithin   duration                    `json:"reactsWithin" doc:"For timeScale: auto, the longest that it waits before it acts on a change."`
}

type metricsSpec struct {
	Written
	URL   Deferred[string] `json:"url" doc:"Default: found among the ports that the process listens on."`
	Names []*located       `json:"names" doc:"Prometheus metrics to scrape after each step, with or without labels."`
}

type pprofSpec struct {
	Written
	URL      Deferred[string] `json:"url" jsonschema:"required" doc:"The address of /debug/pprof."`
	Profiles []*located       `json:"profiles" doc:"Profiles to save after each step. Default: heap."`
}

type installedSpec struct {
	Written
	Namespace string            `json:"namespace" jsonschema:"required"`
	Selector  map[string]string `json:"selector" jsonschema:"required"`
}
