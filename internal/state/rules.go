package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// The apiVersion and kind of a rule file.
const (
	RulesAPIVersion = "scalesim/v1"
	RulesKind       = "StateRules"
)

// Rules is one kind's rules as data. Built-in and users' files share the format.
type Rules struct {
	// APIVersion and Kind may be empty, for rules written inside a scenario.
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	// For is the kind that the rules read, in any version.
	For Subject `json:"for"`
	// Passive declares that the kind has nothing to wait for. It excludes every
	// field below.
	Passive bool `json:"passive,omitempty"`
	// Replace drops the kind's earlier Rules and Goals. Without it these go in front.
	Replace bool `json:"replace,omitempty"`
	// Goal defaults to the kind's earlier goal. For a new kind it is Completed if
	// a rule gives that state, and otherwise Running.
	Goal State `json:"goal,omitempty"`
	// Timeout is a Go duration. It defaults to the kind's earlier timeout. For a
	// new kind it is 10m with the goal Completed, and otherwise 5m.
	Timeout string `json:"timeout,omitempty"`
	// Goals gives some objects another goal. The first match wins.
	Goals []GoalRule `json:"goals,omitempty"`
	// Rules gives the state. The first match wins.
	Rules []Rule `json:"rules,omitempty"`
}

// Subject names a kind.
type Subject struct {
	// Group is empty for the core API group.
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
}

// Rule gives a state to the objects that it matches.
type Rule struct {
	State State `json:"state"`
	// When is CEL over self. Empty matches every object.
	When string `json:"when,omitempty"`
	// Reason is plain text. It is used if ReasonExpression is absent or yields "".
	Reason string `json:"reason,omitempty"`
	// ReasonExpression is CEL over self that yields a string.
	ReasonExpression string `json:"reasonExpression,omitempty"`
}

// GoalRule gives a goal to the objects that it matches.
type GoalRule struct {
	Goal State `json:"goal"`
	// When is CEL over self.
	When string `json:"when"`
}

// RuleError is one mistake in the rules given to With.
type RuleError struct {
	// Set is the index among With's arguments.
	Set int
	// Path leads to the field at fault, which may be absent from the file:
	// "rules", "2", "when". Indexes count from 0.
	Path []string
	Err  error
}

func (e *RuleError) Error() string { return strings.Join(e.Path, ".") + ": " + e.Err.Error() }

func (e *RuleError) Unwrap() error { return e.Err }

// extensible lists the kinds whose bundled rules a user's go in front of. It never grows:
// rules that were written for a kind before it was bundled must keep their meaning.
var extensible = []string{
	"CronJob.batch", "DaemonSet.apps", "Deployment.apps", "DynamoGraphDeployment.nvidia.com", "InferenceService.serving.kserve.io",
	"Job.batch", "JobSet.jobset.x-k8s.io", "Service.serving.knative.dev", "LeaderWorkerSet.leaderworkerset.x-k8s.io",
	"Milvus.milvus.io", "NIMService.apps.nvidia.com", "Pod", "PodCliqueSet.grove.io", "RayCluster.ray.io", "RayJob.ray.io",
	"ReplicaSet.apps", "ReplicationController", "SparkApplication.spark.apache.org", "StatefulSet.apps",
}

// With returns a classifier that also has these rules; c is unchanged. Later
// sets go in front of earlier ones. The error joins a *RuleError per mistake.
func (c *Classifier) With(rules ...Rules) (*Classifier, error) {
	next := &Classifier{kinds: maps.Clone(c.kinds), users: maps.Clone(c.users)}
	var errs []error
	for i, set := range rules {
		gk := set.For.groupKind()
		b := builder{set: i}
		earlier := next.lookup(gk)
		if _, bundled := c.kinds[gk]; bundled && !next.users[gk] && len(set.Rules) > 0 && !slices.Contains(extensible, gk.String()) {
			earlier = unknownKind
		}
		kind := b.build(set, earlier)
		errs = append(errs, b.errs...)
		if len(b.errs) == 0 {
			next.kinds[gk] = func() *kindRules { return kind }
			next.users[gk] = true
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return next, nil
}

func (s Subject) groupKind() schema.GroupKind { return schema.GroupKind{Group: s.Group, Kind: s.Kind} }

// builder compiles one rule set, collecting every mistake.
type builder struct {
	set     int
	builtin bool
	errs    []error
}

func (b *builder) check(err error, path ...string) {
	if err != nil {
		b.errs = append(b.errs, &RuleError{Set: b.set, Path: path, Err: err})
	}
}

// build lays a rule set over what was known of its kind.
func (b *builder) build(set Rules, earlier *kindRules) *kindRules {
	b.checkHeader(set)
	if set.Passive {
		return passiveKind
	}
	kind := &kindRules{
		rules:   b.compileRules(set.Rules),
		goals:   b.compileGoals(set.Goals),
		goal:    earlier.goal,
		timeout: earlier.timeout,
	}
	if !set.Replace {
		kind.rules = append(kind.rules, earlier.rules...)
		kind.goals = append(kind.goals, earlier.goals...)
		kind.passive = earlier.passive && len(kind.rules) == 0
	}
	if set.Goal != "" {
		kind.goal = set.Goal
	} else if kind.goal == "" && kind.canReach(Completed) {
		kind.goal = Completed
	}
	// A mistake in the rules would make a reachable goal look unreachable.
	if len(b.errs) == 0 {
		b.check(kind.checkGoal(kind.summary().Goal), "goal")
		for i, goal := range set.Goals {
			b.check(kind.checkGoal(goal.Goal), "goals", strconv.Itoa(i), "goal")
		}
	}
	if set.Timeout != "" {
		var err error
		kind.timeout, err = time.ParseDuration(set.Timeout)
		if err != nil || kind.timeout <= 0 {
			b.check(fmt.Errorf("got %q, want a positive duration such as 90s or 10m", set.Timeout), "timeout")
		}
	}
	return kind
}

func (b *builder) checkHeader(set Rules) {
	if set.APIVersion != "" && set.APIVersion != RulesAPIVersion {
		b.check(fmt.Errorf("got %q, but this scalesim reads %s; the kind to classify goes under \"for\"", set.APIVersion, RulesAPIVersion), "apiVersion")
	}
	if set.Kind != "" && set.Kind != RulesKind {
		b.check(fmt.Errorf("got %q, want %s; the kind to classify goes under \"for\"", set.Kind, RulesKind), "kind")
	}
	if len(validation.IsDNS1035Label(strings.ToLower(set.For.Kind))) > 0 {
		b.check(fmt.Errorf("got %q, want the kind to classify, such as Deployment", set.For.Kind), "for", "kind")
	}
	if group := set.For.Group; group != "" && len(validation.IsDNS1123Subdomain(group)) > 0 {
		b.check(fmt.Errorf("got %q, want an API group without a version, such as apps", group), "for", "group")
	}
	// Rules under a wrong group would silently never apply. Every custom group has a dot.
	if gk := set.For.groupKind(); len(b.errs) == 0 && !strings.Contains(gk.Group, ".") && !kubernetesKinds()[gk] {
		b.check(fmt.Errorf("the API group %q has no kind %s: give the part of the object's apiVersion before the slash", gk.Group, gk.Kind), "for", "group")
	}
	waits := len(set.Rules) > 0 || len(set.Goals) > 0 || set.Goal != "" || set.Timeout != "" || set.Replace
	if set.Passive && waits {
		b.check(errors.New("a passive kind takes no rules, goals, goal, timeout or replace"), "passive")
	}
	if !set.Passive && !waits {
		b.check(errors.New("nothing is set: give rules, a goal, a timeout or passive: true"), "rules")
	}
}

func (b *builder) compileRules(rules []Rule) []compiledRule {
	compiled := make([]compiledRule, len(rules))
	for i, rule := range rules {
		index := strconv.Itoa(i)
		b.check(checkDefined(rule.State), "rules", index, "state")
		out := compiledRule{state: rule.State, reason: cmp.Or(rule.Reason, rule.When, "no earlier rule matches")}
		var err error
		if rule.When != "" {
			out.when, err = compile[bool](rule.When, !b.builtin)
			b.check(err, "rules", index, "when")
		} else if i < len(rules)-1 {
			b.check(errors.New("only the last rule may leave this out: the rules after it could never match"), "rules", index, "when")
		}
		if rule.ReasonExpression != "" {
			out.reasonExpression, err = compile[string](rule.ReasonExpression, !b.builtin)
			b.check(err, "rules", index, "reasonExpression")
		}
		compiled[i] = out
	}
	return compiled
}

func (b *builder) compileGoals(goals []GoalRule) []compiledGoal {
	compiled := make([]compiledGoal, len(goals))
	for i, goal := range goals {
		when, err := compile[bool](goal.When, !b.builtin)
		b.check(err, "goals", strconv.Itoa(i), "when")
		compiled[i] = compiledGoal{goal: goal.Goal, when: when, builtin: b.builtin}
	}
	return compiled
}
