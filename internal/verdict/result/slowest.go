package result

// Slow is one of the pods or objects that took longest in a step.
type Slow struct {
	// Span is "podReady", "podDeleted" or "objectReady".
	Span      string  `json:"span"`
	Kind      string  `json:"kind"`
	Namespace string  `json:"namespace,omitempty"`
	Name      string  `json:"name"`
	Node      string  `json:"node,omitempty"`
	Seconds   float64 `json:"seconds"`
	// Created, Bound and Started are the parts of a podReady.
	Created *float64 `json:"podCreated,omitempty"`
	Bound   *float64 `json:"podBound,omitempty"`
	Started *float64 `json:"podStarted,omitempty"`
}
