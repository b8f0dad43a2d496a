package components

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	auditapi "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/scalesim/scalesim/internal/observe/apicost"
)

// requestCounter is an audit policy and backend that counts requests. Auditing
// sees refused requests too, and costs nothing while its level is None.
type requestCounter struct {
	on     atomic.Bool
	mu     sync.Mutex
	counts apicost.Counts
}

var beforeResponse = []auditapi.Stage{auditapi.StageRequestReceived}

func (c *requestCounter) EvaluatePolicyRule(request authorizer.Attributes) audit.RequestAuditConfig {
	if !c.on.Load() || !request.IsResourceRequest() {
		return audit.RequestAuditConfig{Level: auditapi.LevelNone}
	}
	return audit.RequestAuditConfig{Level: auditapi.LevelMetadata, OmitStages: beforeResponse}
}

func (c *requestCounter) ProcessEvents(events ...*auditapi.Event) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, event := range events {
		// A watch is reported when it starts and when it ends; count its start.
		if event.ObjectRef == nil || (event.Verb == "watch") != (event.Stage == auditapi.StageResponseStarted) {
			continue
		}
		agent, _, _ := strings.Cut(event.UserAgent, "/")
		key := apicost.Key{
			User: event.User.Username, Agent: agent, Verb: event.Verb, Resource: resourceOf(event.ObjectRef),
			Denied: event.Annotations["authorization.k8s.io/decision"] == "forbid",
		}
		if event.ResponseStatus != nil {
			key.Code = int(event.ResponseStatus.Code)
		}
		c.counts[key]++
	}
	return true
}

func resourceOf(object *auditapi.ObjectReference) string {
	name := object.Resource
	if object.APIGroup != "" {
		name += "." + object.APIGroup
	}
	if object.Subresource != "" {
		name += "/" + object.Subresource
	}
	return name
}

func (c *requestCounter) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	c.mu.Lock()
	if !c.on.Swap(true) {
		c.counts = apicost.Counts{}
	}
	rows := make([]apicost.Row, 0, len(c.counts))
	for key, count := range c.counts {
		rows = append(rows, apicost.Row{Key: key, Count: count})
	}
	c.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(rows) // fails only if the client has gone
}

func (*requestCounter) Run(<-chan struct{}) error { return nil }
func (*requestCounter) Shutdown()                 {}
func (*requestCounter) String() string            { return "scalesim" }
