package controlplane

import (
	"slices"
	"strings"
)

// Suspects names the settings that can have caused a failure, by their keys in a scenario.
// They are those that its text quotes, or else those of the component that it begins with, or else all.
func (s Settings) Suspects(failure string) []string {
	var quoted, ofComponent, all []string
	add := func(key, component string, signs ...string) {
		key = "cluster." + key
		all = append(all, key)
		if strings.HasPrefix(failure, component) {
			ofComponent = append(ofComponent, key)
		}
		// A value as short as "false" turns up in any log.
		if slices.ContainsFunc(signs, func(sign string) bool { return len(sign) > len("false") && strings.Contains(failure, sign) }) {
			quoted = append(quoted, key)
		}
	}
	for component, flags := range s.Flags {
		for name, value := range flags {
			add("flags."+component+"."+name, component, "--"+name, value)
		}
	}
	for name := range s.FeatureGates {
		add("featureGates."+name, "", name)
	}
	for name := range s.APIGroups {
		add("apiGroups."+name, "", name)
	}
	if len(s.Scheduler) > 0 {
		add("scheduler", Scheduler)
	}
	for _, suspects := range [][]string{quoted, ofComponent, all} {
		if len(suspects) > 0 {
			slices.Sort(suspects)
			return suspects
		}
	}
	return nil
}
