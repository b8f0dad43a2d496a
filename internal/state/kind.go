package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/text/redact"
)

const (
	serviceTimeout = 5 * time.Minute
	jobTimeout     = 10 * time.Minute
)

// kindRules is all that is known of one kind. It never changes once built.
type kindRules struct {
	passive bool
	// goal and timeout are zero until some rule set decides them.
	goal    State
	timeout time.Duration
	goals   []compiledGoal
	rules   []compiledRule
}

type compiledRule struct {
	state State
	// when is nil for a rule that matches everything.
	when             *expression[bool]
	reason           string
	reasonExpression *expression[string]
}

type compiledGoal struct {
	goal    State
	when    *expression[bool]
	builtin bool
}

var (
	passiveKind = &kindRules{passive: true}
	unknownKind = &kindRules{}
)

func (k *kindRules) summary() Kind {
	kind := Kind{Goal: k.goal, Timeout: k.timeout, Passive: k.passive, HasRules: len(k.rules) > 0}
	if kind.Goal == "" {
		kind.Goal = Running
	}
	if kind.Timeout == 0 {
		kind.Timeout = serviceTimeout
		if kind.Goal == Completed {
			kind.Timeout = jobTimeout
		}
	}
	return kind
}

func (k *kindRules) canReach(s State) bool {
	switch {
	case s == Terminating:
		return true
	case s == Initializing:
		return !k.passive
	case len(k.rules) == 0:
		return s == Running || s == Suspended && !k.passive
	}
	return slices.ContainsFunc(k.rules, func(r compiledRule) bool { return r.state == s })
}

func (k *kindRules) checkGoal(goal State) error {
	if err := checkDefined(goal); err != nil {
		return err
	}
	if !k.canReach(goal) {
		return fmt.Errorf("no rule gives the goal %s; this kind can be %s", goal, listStates(k.canReach))
	}
	return nil
}

// match returns the reading of the first rule that matches, if any does.
func (k *kindRules) match(self *binding) (reading Reading, matched bool, err error) {
	for _, rule := range k.rules {
		if rule.when != nil {
			if matched, err = rule.when.eval(self); err != nil {
				return Reading{}, false, err
			} else if !matched {
				continue
			}
		}
		reading.State = rule.state
		if rule.reasonExpression != nil {
			if reading.Reason, err = rule.reasonExpression.eval(self); err != nil {
				return Reading{}, false, err
			}
		}
		if reading.Reason = redact.Message(reading.Reason); reading.Reason == "" {
			reading.Reason = rule.reason
		}
		return reading, true, nil
	}
	return Reading{}, false, nil
}

// checkUserGoals finds a user's goal rule that cannot be evaluated. Goal has no
// way to report one, and waiting for the wrong goal could pass falsely.
func (k *kindRules) checkUserGoals(self *binding) error {
	for _, goal := range k.goals {
		if goal.builtin {
			break // Users' goals are in front.
		}
		if matched, err := goal.when.eval(self); matched || err != nil {
			return err
		}
	}
	return nil
}
