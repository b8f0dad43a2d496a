package state

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/redact"
)

// Sizes in bytes. A reason has room for a cause in front of the whole quoted status.
const (
	maxStatus = 500
	maxReason = 1000
)

// Classifier reads objects' states. It is immutable and safe for concurrent use.
type Classifier struct {
	kinds map[schema.GroupKind]func() *kindRules
	// users holds the kinds that With was given rules for.
	users map[schema.GroupKind]bool
}

func (c *Classifier) lookup(gk schema.GroupKind) *kindRules {
	if get, ok := c.kinds[gk]; ok {
		return get()
	}
	if isPassive(gk) {
		return passiveKind
	}
	return unknownKind
}

// Kind says how to wait for a kind. It has an answer for unknown kinds too.
func (c *Classifier) Kind(gk schema.GroupKind) Kind { return c.lookup(gk).summary() }

// IsUsers reports whether the user has given rules for a kind.
func (c *Classifier) IsUsers(gk schema.GroupKind) bool { return c.users[gk] }

// CanReach reports whether waiting for a kind to be in a state could ever
// succeed. It is false for Undefined.
func (c *Classifier) CanReach(gk schema.GroupKind, s State) bool { return c.lookup(gk).canReach(s) }

// Goal is the state that this object's spec asks for. It is never Undefined.
func (c *Classifier) Goal(object map[string]any) State {
	kind, self := c.lookup(groupKindOf(object)), bind(object)
	for _, goal := range kind.goals {
		// Classify reports the error.
		if matched, err := goal.when.eval(self); err == nil && matched {
			return goal.goal
		}
	}
	return kind.summary().Goal
}

// Classify reads an object, which it neither changes nor keeps.
func (c *Classifier) Classify(object map[string]any) Reading {
	reading := c.classify(object)
	reading.Reason = shorten(text.OneLine(reading.Reason), maxReason)
	return reading
}

func (c *Classifier) classify(object map[string]any) Reading {
	gk := groupKindOf(object)
	if gk.Kind == "" {
		return undefined(object, "the object has no kind")
	}
	if field(object, "metadata.deletionTimestamp") != nil {
		return Reading{Terminating, "being deleted"}
	}
	kind := c.lookup(gk)
	if kind.passive {
		return Reading{Running, "nothing to wait for"}
	}
	self := bind(object)
	if err := kind.checkUserGoals(self); err != nil {
		return undefined(object, err.Error())
	}
	if len(kind.rules) == 0 {
		return byReadyCondition(gk, object)
	}
	reading, matched, err := kind.match(self)
	switch {
	case matched:
		return reading
	case err == nil && !hasStatus(object):
		return Reading{Initializing, "no status yet"}
	case err == nil:
		return undefined(object, "no rule for "+gk.String()+" matches")
	case !hasStatus(object) && isAbsentField(err):
		// Every object starts like this, so rules need not guard against it.
		return Reading{Initializing, fmt.Sprintf("no status yet (%v)", err)}
	}
	return undefined(object, err.Error())
}

// byReadyCondition reads a kind that has no rules, unless a Suspended condition comes first.
func byReadyCondition(gk schema.GroupKind, object map[string]any) Reading {
	if !hasStatus(object) {
		return Reading{Initializing, "no status yet; if " + gk.String() + " never gets one, declare it passive in state rules"}
	}
	name, met := "Ready", Running
	if conditionStatus(findCondition(object, "Suspended")) == "True" {
		name, met = "Suspended", Suspended
	}
	condition := findCondition(object, name)
	if isStale(object) || isBehind(condition["observedGeneration"], object) {
		return Reading{Initializing, "the controller has not seen the latest spec"}
	}
	if condition == nil {
		return undefined(object, gk.String()+" has no state rules and no Ready condition")
	}
	status := conditionStatus(condition)
	reading := Reading{Initializing, name + "=" + status}
	if status == "True" {
		reading.State = met
	}
	if why := explain(condition); why != "" {
		reading.Reason += " " + redact.Message(why)
	}
	return reading
}

func undefined(object map[string]any, cause string) Reading {
	status, err := json.Marshal(redact.Object(object)["status"])
	if err != nil {
		status = []byte(err.Error())
	}
	return Reading{Undefined, shorten(cause, maxReason-maxStatus-20) + "; status: " + shorten(string(status), maxStatus)}
}

func shorten(s string, limit int) string {
	const ellipsis = "..."
	if len(s) <= limit {
		return s
	}
	end := limit - len(ellipsis)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + ellipsis
}

//go:embed rules/*.yaml
var ruleFiles embed.FS

// bundledRules is a file of ruleFiles.
type bundledRules struct {
	Rules `json:",inline"`
	// AlsoFor names more kinds of the same group that have the same status.
	AlsoFor []string `json:"alsoFor,omitempty"`
}

// Builtin returns the classifier with the bundled rules. A kind's CEL is
// compiled when the kind is first used.
func Builtin() *Classifier { return builtin() }

var builtin = sync.OnceValue(func() *Classifier {
	c := &Classifier{kinds: map[schema.GroupKind]func() *kindRules{}, users: map[schema.GroupKind]bool{}}
	names, err := fs.Glob(ruleFiles, "rules/*.yaml")
	mustBeSound("rules", err)
	for _, name := range names {
		data, err := ruleFiles.ReadFile(name)
		mustBeSound(name, err)
		var set bundledRules
		mustBeSound(name, yaml.UnmarshalStrict(data, &set))
		rules := sync.OnceValue(func() *kindRules {
			b := builder{builtin: true}
			kind := b.build(set.Rules, unknownKind)
			mustBeSound(name, errors.Join(b.errs...))
			return kind
		})
		for _, kind := range append(set.AlsoFor, set.For.Kind) {
			gk := schema.GroupKind{Group: set.For.Group, Kind: kind}
			if c.kinds[gk] != nil {
				mustBeSound(name, fmt.Errorf("%s has rules in another file", gk))
			}
			c.kinds[gk] = rules
		}
	}
	return c
})

// mustBeSound panics on a mistake in the bundled rules, all of which the tests compile.
func mustBeSound(name string, err error) {
	if err != nil {
		panic(fmt.Sprintf("state: bundled %s: %v", name, err))
	}
}

// isPassive reports whether a kind without rules has nothing to wait for.
func isPassive(gk schema.GroupKind) bool {
	if gk == (schema.GroupKind{Kind: "Node"}) {
		return false // It has a Ready condition.
	}
	// KWOK's kinds, such as Stage, are configuration.
	return kubernetesKinds()[gk] || gk.Group == "kwok.x-k8s.io"
}

// kubernetesKinds holds whole kinds rather than groups, so that a misspelt
// workload is not taken for something with nothing to wait for.
var kubernetesKinds = sync.OnceValue(func() map[schema.GroupKind]bool {
	kinds := map[schema.GroupKind]bool{
		{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}: true,
		{Group: "apiregistration.k8s.io", Kind: "APIService"}:             true,
	}
	for gvk := range scheme.Scheme.AllKnownTypes() {
		// The extensions group held Deployments and is no longer served.
		if gvk.Group != "extensions" && !strings.HasSuffix(gvk.Kind, "List") {
			kinds[gvk.GroupKind()] = true
		}
	}
	return kinds
})
