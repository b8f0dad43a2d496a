// Package apicost reads the embedded API server's counts of each client's requests.
package apicost

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Path is the API server's endpoint. It counts nothing until the first request for it.
const Path = "/scalesim/requests"

// ReaderPath serves the token of a user who may get /metrics and nothing else. The
// reviews with which a process checks that token are not counted as its requests.
const ReaderPath = "/scalesim/metrics-token"

// Key is what requests are counted by.
type Key struct {
	// User is the authenticated name. Agent is the product in the user agent.
	User     string `json:"user"`
	Agent    string `json:"agent"`
	Verb     string `json:"verb"`
	Resource string `json:"resource"`
	Code     int    `json:"code"`
	// Denied tells a missing permission from the other causes of a 403.
	Denied bool `json:"denied,omitempty"`
	// Quantity is empty where requests are counted. The others have no Code, and a list's or watch's has a Query.
	Quantity Quantity     `json:"quantity,omitempty"`
	Query    result.Query `json:"query,omitzero"`
}

// Quantity is something that is counted of a measured user's requests.
type Quantity string

// The quantities. Reads are the lists and watches that reached their handler.
const (
	Reads     Quantity = "reads"
	Objects   Quantity = "objects"
	Bytes     Quantity = "bytes"
	Unchanged Quantity = "unchanged"
)

// MeasureParam names, in a request for Path, a user whose answers are to be measured.
const MeasureParam = "measure"

// Measure has the quantities counted for the requests that a user makes from now on.
func Measure(ctx context.Context, client *kube.Client, user string) error {
	err := kube.Retry(ctx, func() error {
		return client.Typed.Discovery().RESTClient().Get().AbsPath(Path).Param(MeasureParam, user).Do(ctx).Error()
	})
	if err != nil {
		return fmt.Errorf("have the API server measure its answers: %w", err)
	}
	return nil
}

// Row is one entry of the endpoint's answer.
type Row struct {
	Key
	Count int `json:"count"`
}

// Counts holds the requests since counting began.
type Counts map[Key]int

// Read fetches the counts so far, and starts the counting if it was off.
func Read(ctx context.Context, client *kube.Client) (Counts, error) {
	var rows []Row
	err := kube.Retry(ctx, func() error {
		body, err := client.Typed.Discovery().RESTClient().Get().AbsPath(Path).DoRaw(ctx)
		if err != nil {
			return err
		}
		return json.Unmarshal(body, &rows)
	})
	if err != nil {
		return nil, fmt.Errorf("read the API server's request counts: %w", err)
	}
	counts := Counts{}
	for _, row := range rows {
		counts[row.Key] = row.Count
	}
	return counts, nil
}

// Since returns each client's cost since an earlier reading, dearest first.
// Clients are named by clientOf. Those in always appear even with no request,
// so that "no writes" is a measurement and not an absence.
func (c Counts) Since(earlier Counts, clientOf func(Key) string, always []string) []result.ClientCost {
	type callKey struct{ client, verb, resource string }
	calls := map[callKey]*result.Call{}
	for key, count := range c {
		count -= earlier[key]
		if count <= 0 {
			continue
		}
		id := callKey{clientOf(key), key.Verb, key.Resource}
		if calls[id] == nil {
			calls[id] = &result.Call{Verb: key.Verb, Resource: key.Resource}
		}
		if key.Quantity == "" {
			tally(calls[id], key, count)
		} else {
			tallyQuantity(calls[id], key, count)
		}
	}
	clients := map[string]*result.ClientCost{}
	for _, name := range always {
		clients[name] = &result.ClientCost{Client: name}
	}
	for id, call := range calls {
		if clients[id.client] == nil {
			clients[id.client] = &result.ClientCost{Client: id.client}
		}
		cost := clients[id.client]
		cost.Requests += call.Count
		cost.Conflicts += call.Conflicts
		cost.Errors += call.Errors
		cost.Bytes += call.Bytes
		cost.Unchanged += call.Unchanged
		slices.SortFunc(call.Reads, func(a, b result.Read) int {
			return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(fmt.Sprint(a.Query), fmt.Sprint(b.Query)))
		})
		if isWrite(call) {
			cost.Writes += call.Count
		}
		cost.Calls = append(cost.Calls, *call)
	}
	var costs []result.ClientCost
	for _, cost := range clients {
		slices.SortFunc(cost.Calls, func(a, b result.Call) int {
			return cmp.Or(b.Count-a.Count, cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Verb, b.Verb))
		})
		costs = append(costs, *cost)
	}
	slices.SortFunc(costs, func(a, b result.ClientCost) int {
		return cmp.Or(b.Requests-a.Requests, cmp.Compare(a.Client, b.Client))
	})
	return costs
}

func tally(call *result.Call, key Key, count int) {
	call.Count += count
	switch {
	case key.Code == 409:
		call.Conflicts += count
	case key.Denied:
		call.Forbidden += count
		call.Errors += count
	case key.Code >= 400 && key.Code != 404:
		call.Errors += count
	}
}

func tallyQuantity(call *result.Call, key Key, n int) {
	read := &result.Read{} // another verb has none
	if key.Query != (result.Query{}) {
		i := slices.IndexFunc(call.Reads, func(r result.Read) bool { return r.Query == key.Query })
		if i < 0 {
			i, call.Reads = len(call.Reads), append(call.Reads, result.Read{Query: key.Query})
		}
		read = &call.Reads[i]
	}
	switch key.Quantity {
	case Reads:
		read.Count += n
	case Objects:
		call.Objects, read.Objects = call.Objects+n, read.Objects+n
	case Bytes:
		call.Bytes, read.Bytes = call.Bytes+int64(n), read.Bytes+int64(n)
	case Unchanged:
		call.Unchanged += n
	}
}

// isWrite leaves out lease renewals: leader election and node heartbeats tick
// with the clock, so counting them would make an idle client look busy. So would
// reviews, which store nothing.
func isWrite(call *result.Call) bool {
	renewal := call.Resource == "leases.coordination.k8s.io" && call.Verb == "update"
	review := strings.HasSuffix(call.Resource, "reviews.authentication.k8s.io") || strings.HasSuffix(call.Resource, "reviews.authorization.k8s.io")
	return !renewal && !review && slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, call.Verb)
}
