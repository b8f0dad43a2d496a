package result

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Recovery is the verdict on one workload that a fault touched.
type Recovery struct {
	// Workload is its kind and name, such as "StatefulSet/db".
	Workload  string `json:"workload"`
	Namespace string `json:"namespace,omitempty"`
	// Hit counts its pods that the fault was aimed at. Churn does not record it.
	Hit int `json:"hit,omitempty"`
	// Working counts its Ready and Completed pods at the end of the step.
	Working   int  `json:"working"`
	Wanted    int  `json:"wanted"`
	Recovered bool `json:"recovered"`
	// Seconds runs from the fault until it last got all its pods back. It is absent if it never lacked one.
	Seconds *float64 `json:"seconds,omitempty"`
	// Reasons says in a few words why it has not recovered, and Causes accounts for each pod.
	Reasons []string `json:"reasons,omitempty"`
	Causes  []Cause  `json:"causes,omitempty"`
	// Lacks is what its pods without a node request, of each resource that the scheduler found too little of.
	Lacks map[string]string `json:"lacks,omitempty"`
}

// The reasons why a workload has not recovered.
const (
	NoRoom         = "no room"
	VolumeLost     = "its volume is in a lost zone or node"
	Budget         = "a disruption budget allows no eviction"
	HeldOnDeadNode = "a StatefulSet's pod is held on a dead node"
	PlacementRules = "its placement rules allow no other node"
	Quota          = "a quota allows no more pods"
	Tolerates      = "its pods tolerate a dead node for ever"
	NoController   = "no controller replaces a bare pod"
	JobFailed      = "the Job has failed"
)

// MatchCheck names the check that a copy is like its source. A step in which it has not passed says nothing of the source.
const MatchCheck = "match"

// Total is one figure of a cluster, and of the copy that a run made of it.
type Total struct {
	// Name is podsRunning, podsPending or requests.RESOURCE. CPU is in cores.
	Name   string  `json:"name"`
	Source float64 `json:"source"`
	Copy   float64 `json:"copy"`
}

// Format writes one of the total's figures, or their difference, exactly.
func (t Total) Format(value float64) string {
	if strings.Contains(t.Name, "memory") || strings.Contains(t.Name, "storage") || strings.Contains(t.Name, "hugepages") {
		return resource.NewQuantity(int64(value), resource.BinarySI).String()
	}
	return strconv.FormatFloat(math.Round(value*1000)/1000, 'f', -1, 64)
}

// Differences lists the totals in which a copy is not like its source. It is empty if there are none.
func Differences(totals []Total) string {
	var texts []string
	for _, t := range totals {
		if t.Copy != t.Source {
			texts = append(texts, fmt.Sprintf("%s (%s against %s)", t.Name, t.Format(t.Copy), t.Format(t.Source)))
		}
	}
	return strings.Join(texts, ", ")
}
