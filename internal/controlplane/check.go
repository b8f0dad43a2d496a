package controlplane

// Refusal is a setting that a component would refuse, ignore or wait on for ever.
type Refusal struct {
	// Key is the setting's under a scenario's cluster, such as "featureGates.GenericWorkload".
	Key    string
	Reason string
	// Unknown is a name that may be one of Known, misspelt.
	Unknown string
	Known   []string
}

// Check finds such settings without starting anything. It takes Kubernetes' servers to
// know them, so the program that links those sets it.
var Check = func(Settings) []Refusal { return nil }
