package scenario

// ParseFor is Parse with the charts rendered for a given cluster.
func ParseFor(target Target, name string, data []byte, set map[string]string, verbs Verbs) (*Plan, error) {
	return parse(target, name, data, set, verbs)
}

// IsReservedProcess reports whether results list something else under a name.
func IsReservedProcess(name string) bool { return reservedProcess.MatchString(name) }
