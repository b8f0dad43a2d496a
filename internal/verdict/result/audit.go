package result

import (
	"fmt"
	"strings"
)

// Severity says whether a finding fails an audit.
type Severity string

// The severities.
const (
	SeverityError Severity = "error"
	SeverityNote  Severity = "note"
)

// Finding is one way in which an audited operator does not scale.
type Finding struct {
	ID       string   `json:"id"`
	Severity Severity `json:"severity"`
	Process  string   `json:"process"`
	// Subject tells apart a process's findings of one ID, and is the same in every audit.
	Subject string `json:"subject,omitempty"`
	Message string `json:"message"`
	// Evidence is what was measured, and what that means at size.
	Evidence []string `json:"evidence,omitempty"`
	Remedy   string   `json:"remedy,omitempty"`
	// Projected says that the severity rests on a size that was not run.
	Projected bool `json:"projected,omitempty"`
}

// String gives the finding's message, evidence and remedy, one to a line.
func (f Finding) String() string {
	lines := append([]string{fmt.Sprintf("%-5s  %s  %s", f.Severity, f.ID, f.Message)}, f.Evidence...)
	if f.Remedy != "" {
		lines = append(lines, f.Remedy)
	}
	return strings.Join(lines, "\n       ")
}

// Audit is what an audit has besides its findings.
type Audit struct {
	// Checks has the ID of every finding that it looks for.
	Checks   []string   `json:"checks"`
	NotShown []NotShown `json:"notShown,omitempty"`
	Curves   []Curve    `json:"curves,omitempty"`
}

// NotShown is a finding, or a part of one, that could be neither made nor ruled out.
type NotShown struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

// Curve is one cost of a process against a number of objects.
type Curve struct {
	Process string `json:"process"`
	// Of and Against name the axes.
	Of      string       `json:"of"`
	Against string       `json:"against"`
	Points  []CurvePoint `json:"points"`
	// Memory says that the values are bytes. Limit is then the container's, if it has one.
	Memory bool   `json:"memory,omitempty"`
	Limit  uint64 `json:"limit,omitempty"`
}

// CurvePoint is one measurement.
type CurvePoint struct {
	Objects int     `json:"objects"`
	Value   float64 `json:"value"`
}

// Settled is how the cluster stood when a settle step ended.
type Settled struct {
	// Quiet says that all activity had stopped. Otherwise the step gave up waiting for that.
	Quiet bool `json:"quiet"`
	// LastWrite is the time from the step's start to the last write of a process under test.
	LastWrite float64 `json:"lastWrite"`
	// AtGoal and Short count the whole run's objects of custom kinds that have a status.
	AtGoal int `json:"atGoal"`
	Short  int `json:"short"`
	// Inventory is there if the step asked for it.
	Inventory *Inventory `json:"inventory,omitempty"`
}

// Inventory counts the cluster's objects.
type Inventory struct {
	// Kinds has those that scalesim did not apply, and that are not on their way out.
	Kinds map[string]int `json:"kinds"`
	// Finalizers counts the deleted objects that each one holds.
	Finalizers map[string]int `json:"finalizers,omitempty"`
}
