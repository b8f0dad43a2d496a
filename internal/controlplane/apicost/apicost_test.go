package apicost

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/verdict/result"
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

func TestQuantitiesAreNoRequests(t *testing.T) {
	all, some := result.Query{Scope: result.ScopeCluster}, result.Query{Scope: result.ScopeNamespace, LabelSelector: "app=?"}
	key := func(verb string, quantity Quantity, query result.Query) Key {
		return Key{User: "operator", Verb: verb, Resource: "secrets", Quantity: quantity, Query: query}
	}
	earlier := Counts{key("watch", "", result.Query{}): 2, key("watch", Reads, all): 1, key("watch", Reads, some): 1, key("watch", Bytes, all): 5}
	now := Counts{
		key("watch", "", result.Query{}): 2, key("watch", Reads, all): 1, key("watch", Reads, some): 1,
		key("watch", Bytes, all): 105, key("watch", Objects, all): 2, key("watch", Bytes, some): 300, key("watch", Objects, some): 1,
		key("patch", "", result.Query{}): 3, key("patch", Unchanged, result.Query{}): 2, key("patch", Bytes, result.Query{}): 30,
	}
	want := []result.ClientCost{{Client: "operator", Requests: 3, Writes: 3, Bytes: 430, Unchanged: 2, Calls: []result.Call{
		{Verb: "patch", Resource: "secrets", Count: 3, Bytes: 30, Unchanged: 2},
		{Verb: "watch", Resource: "secrets", Bytes: 400, Objects: 3, Reads: []result.Read{{Query: some, Objects: 1, Bytes: 300}, {Query: all, Objects: 2, Bytes: 100}}},
	}}}
	if diff := cmp.Diff(want, now.Since(earlier, func(k Key) string { return k.User }, nil)); diff != "" {
		t.Error(diff)
	}
}

func listWith(labels, fields string) *http.Request {
	return httptest.NewRequest(http.MethodGet, "/?"+url.Values{"labelSelector": {labels}, "fieldSelector": {fields}}.Encode(), nil)
}

func TestAQueryHoldsNoValue(t *testing.T) {
	for _, test := range []struct{ labels, fields, want string }{
		{"", "", " "},
		{"b==secret,a!=secret,b=secret2", "type!=secret,metadata.name==secret", "a!=?,b=? metadata.name=?,type!=?"},
		{"a in (secret, secret2),b notin (secret),c,!d,e>7", "", "!d,a in (?),b notin (?),c,e>? "},
		{"a=secret=(", "secret", "? ?"},
	} {
		query := new(Queries).Of(listWith(test.labels, test.fields), "", "")
		if got := query.LabelSelector + " " + query.FieldSelector; got != test.want {
			t.Errorf("%q and %q became %q, want %q", test.labels, test.fields, got, test.want)
		}
	}
}

func TestQueriesAreBounded(t *testing.T) {
	queries, distinct := &Queries{}, map[result.Query]bool{}
	for i := range 3 * maxQueries {
		distinct[queries.Of(listWith(fmt.Sprint("owner-", i), ""), "", "")] = true
	}
	if again := queries.Of(listWith("owner-0", ""), "", ""); len(distinct) != maxQueries+1 || again.LabelSelector != "owner-0" {
		t.Errorf("got %d queries, and the first is now %+v", len(distinct), again)
	}
}
