package plan

// Each is how far a scenario has come that runs once for each domain of one of its steps.
type Each struct {
	// Turn counts the runs from 0.
	Turn int
	// Domains are sorted, such as "topology.kubernetes.io/zone=a". The step fills them in, since only a cluster is sure to know them.
	Domains []string
}

// Left lists the domains that come after this turn's.
func (e *Each) Left() []string { return e.Domains[min(e.Turn+1, len(e.Domains)):] }
