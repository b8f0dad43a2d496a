package plan

// InstalledOperator selects the pods of an operator in an existing cluster.
type InstalledOperator struct {
	Namespace string
	Selector  map[string]string
}
