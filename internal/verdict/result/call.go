package result

import (
	"slices"
	"strings"
)

// IsHousekeeping is true of Leases, which tick with the clock, and of reviews, which store nothing.
func (c Call) IsHousekeeping() bool {
	return c.Resource == "leases.coordination.k8s.io" ||
		strings.HasSuffix(c.Resource, "reviews.authentication.k8s.io") || strings.HasSuffix(c.Resource, "reviews.authorization.k8s.io")
}

// IsWrite goes by the verb alone.
func (c Call) IsWrite() bool {
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, c.Verb)
}

// IsEvent reports whether the resource is Events, in either API.
func (c Call) IsEvent() bool { return c.Resource == "events" || c.Resource == "events.events.k8s.io" }

// Succeeded counts the requests that were not turned down. It includes those that found nothing.
func (c Call) Succeeded() int { return c.Count - c.Conflicts - c.Errors }
