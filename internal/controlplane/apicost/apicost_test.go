package apicost

import (
	"fmt"
	"testing"
)

func TestSince(t *testing.T) {
	key := func(verb, resource string, code int) Key {
		return Key{User: "operator", Verb: verb, Resource: resource, Code: code}
	}
	denied := key("list", "secrets", 403)
	denied.Denied = true
	earlier := Counts{key("create", "pods", 201): 10}
	now := Counts{
		key("create", "pods", 201): 13, key("update", "pods", 409): 2, key("get", "pods", 404): 5, denied: 1, key("create", "pods", 403): 1,
		key("update", "leases.coordination.k8s.io", 200): 7, key("create", "tokenreviews.authentication.k8s.io", 201): 4,
	}
	var got []string
	for _, cost := range now.Since(earlier, func(k Key) string { return k.User }, []string{"idle"}) {
		got = append(got, fmt.Sprint(cost.Client, " ", cost.Requests, cost.Writes, cost.Conflicts, cost.Errors))
	}
	if want := "[operator 23 6 2 2 idle 0 0 0 0]"; fmt.Sprint(got) != want {
		t.Errorf("requests, writes, conflicts and errors: got %v, want %s", got, want)
	}
}
