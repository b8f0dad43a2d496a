package result

// Degraded is what a degradeAPI step hit.
type Degraded struct {
	Process string `json:"process"`
	// Requests counts those that the process made meanwhile, hit or not.
	Requests  int `json:"requests"`
	Delayed   int `json:"delayed"`
	Errors    int `json:"errors"`
	Conflicts int `json:"conflicts"`
	// LateEvents counts the watch events that were held back.
	LateEvents int `json:"lateEvents"`
}
