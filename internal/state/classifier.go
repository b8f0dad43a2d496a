package state

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime/schema"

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
	reading.Reason = shorten(oneLine(reading.Reason), maxReason)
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

// oneLine keeps a controller's message from breaking line-based output.
func oneLine(s string) string {
	if !strings.ContainsFunc(s, unicode.IsControl) {
		return s
	}
	return strings.Join(strings.FieldsFunc(s, func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " ")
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
