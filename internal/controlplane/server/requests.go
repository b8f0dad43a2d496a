package server

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	auditapi "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/audit/policy"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/server"

	"github.com/scalesim/scalesim/internal/controlplane/apicost"
)

// requestCounter is an audit policy and backend that counts requests. Auditing
// sees refused requests too, and costs nothing while its level is None.
//
// The server has room for one policy and one backend. So the counter stands in
// front of the user's, and passes on just the events that their policy asks for.
type requestCounter struct {
	audit.Backend
	userPolicy audit.PolicyRuleEvaluator

	on     atomic.Bool
	mu     sync.Mutex
	counts apicost.Counts
	// measured has the users whose answers are measured. It is nil until there is one, and is replaced whole.
	measured atomic.Pointer[map[string]*apicost.Queries]
}

func (c *requestCounter) install(config *server.Config) {
	c.Backend, c.userPolicy = config.AuditBackend, config.AuditPolicyRuleEvaluator
	if c.Backend == nil || c.userPolicy == nil {
		c.Backend, c.userPolicy = audit.Union(), policy.NewPolicyRuleEvaluator(&auditapi.Policy{})
	}
	config.AuditBackend, config.AuditPolicyRuleEvaluator = c, c
}

var beforeResponse = []auditapi.Stage{auditapi.StageRequestReceived}

func (c *requestCounter) EvaluatePolicyRule(request authorizer.Attributes) audit.RequestAuditConfig {
	rule := c.userPolicy.EvaluatePolicyRule(request)
	switch {
	case !c.on.Load():
	case rule.Level == auditapi.LevelNone:
		rule.Level, rule.OmitStages = auditapi.LevelMetadata, beforeResponse
	default:
		rule.OmitStages = nil
	}
	return rule
}

func (c *requestCounter) ProcessEvents(events ...*auditapi.Event) bool {
	stored := true
	for _, event := range events {
		request := requestOf(event)
		c.count(event, request)
		rule := c.userPolicy.EvaluatePolicyRule(request)
		if rule.Level != auditapi.LevelNone && !slices.Contains(rule.OmitStages, event.Stage) {
			stored = c.Backend.ProcessEvents(event) && stored
		}
	}
	return stored
}

// requestOf recovers what the policy was asked about when the request arrived.
func requestOf(event *auditapi.Event) authorizer.AttributesRecord {
	request := authorizer.AttributesRecord{User: &user.DefaultInfo{Name: event.User.Username, Groups: event.User.Groups}, Verb: event.Verb}
	request.Path, _, _ = strings.Cut(event.RequestURI, "?")
	if object := event.ObjectRef; object != nil {
		request.ResourceRequest, request.Namespace = true, object.Namespace
		request.APIGroup, request.Resource, request.Subresource = object.APIGroup, object.Resource, object.Subresource
		if event.Verb != "create" || object.Subresource != "" { // a new object's name came later, with the body
			request.Name = object.Name
		}
	}
	return request
}

func (c *requestCounter) count(event *auditapi.Event, request authorizer.AttributesRecord) {
	// A watch is reported when it starts and when it ends; count its start.
	once := event.Stage != auditapi.StageRequestReceived && (event.Verb == "watch") == (event.Stage == auditapi.StageResponseStarted)
	measuring := strings.HasPrefix(request.Path, "/scalesim/") || event.UserAgent == scrapeAgent
	if !once || measuring || event.Annotations[injectedAnnotation] != "" {
		return
	}
	key := apicost.Key{
		User: event.User.Username, Agent: event.UserAgent, Verb: event.Verb, Resource: resourceOf(request),
		// Clients probe paths such as /metrics and do without them, so a refusal there is only an error.
		Denied: request.ResourceRequest && event.Annotations["authorization.k8s.io/decision"] == "forbid",
	}
	if event.ResponseStatus != nil {
		key.Code = int(event.ResponseStatus.Code)
	}
	c.add(key, 1)
}

// injectedAnnotation marks the audit events of requests that degradeAPI has failed.
const injectedAnnotation = "scalesim/injected"

// countInjected counts such a request before it is answered. Its audit event
// comes later, and could fall into the step after the one that caused it.
func (c *requestCounter) countInjected(r *http.Request, code int) {
	audit.AddAuditAnnotation(r.Context(), injectedAnnotation, "true")
	if request, err := filters.GetAuthorizerAttributes(r.Context()); err == nil {
		c.add(apicost.Key{User: request.GetUser().GetName(), Agent: r.UserAgent(), Verb: request.GetVerb(), Resource: resourceOf(request), Code: code}, 1)
	}
}

func (c *requestCounter) add(key apicost.Key, n int) {
	key.Agent, _, _ = strings.Cut(key.Agent, "/")
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.on.Load() {
		c.counts[key] += n
	}
}

// resourceOf names any other request by the start of its path, such as /apis or /openapi.
func resourceOf(request authorizer.Attributes) string {
	if !request.IsResourceRequest() {
		first, _, _ := strings.Cut(strings.TrimPrefix(request.GetPath(), "/"), "/")
		return "/" + first
	}
	name := request.GetResource()
	if group := request.GetAPIGroup(); group != "" {
		name += "." + group
	}
	if subresource := request.GetSubresource(); subresource != "" {
		name += "/" + subresource
	}
	return name
}

func (c *requestCounter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	if !c.on.Swap(true) {
		c.counts = apicost.Counts{}
	}
	if user := r.URL.Query().Get(apicost.MeasureParam); user != "" {
		measured := map[string]*apicost.Queries{}
		if earlier := c.measured.Load(); earlier != nil {
			maps.Copy(measured, *earlier)
		}
		measured[user] = &apicost.Queries{}
		c.measured.Store(&measured)
	}
	rows := make([]apicost.Row, 0, len(c.counts))
	for key, count := range c.counts {
		rows = append(rows, apicost.Row{Key: key, Count: count})
	}
	c.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(rows) // fails only if the client has gone
}
