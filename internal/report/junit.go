package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

type junitRoot struct {
	XMLName xml.Name `xml:"testsuites"`
	junitTotals
	Suite junitSuite `xml:"testsuite"`
}

type junitTotals struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitSuite struct {
	junitTotals
	Skipped    int             `xml:"skipped,attr"`
	Timestamp  string          `xml:"timestamp,attr,omitempty"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
	Output     string          `xml:"system-out,omitempty"`

	// uses counts each case's name, because CI systems merge cases that share one.
	uses map[string]int
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Body    string `xml:",chardata"`
}

// JUnit writes a case for each step, expectation and limit. A run that did not
// pass always has a failure or an error, even if no step is to blame.
func JUnit(w io.Writer, r *result.Result) error {
	suite := junitSuite{uses: map[string]int{}}
	suite.Name, suite.Time = page.Line(r.Scenario), junitTime(r.Seconds)
	if !r.Started.IsZero() {
		suite.Timestamp = r.Started.UTC().Format("2006-01-02T15:04:05")
	}
	for _, row := range environmentTable(r) {
		suite.Properties = append(suite.Properties, junitProperty{page.Line(row[0].Text), page.Line(row[1].Text)})
	}
	for _, reason := range r.Unreliable {
		suite.Output += "unreliable: " + page.Line(reason) + "\n"
	}
	for _, warning := range r.Warnings {
		suite.Output += "warning: " + page.Line(warning) + "\n"
	}

	explained := suite.addFindings(r) && r.Verdict == result.Failed
	for i := range r.Steps {
		step := &r.Steps[i]
		explained = explained || step.Verdict == r.Verdict
		suite.add(step.Name, step.Seconds, step.Verdict, cmp.Or(step.Reason, string(step.Verdict)), step.Diagnosis())
		if f := step.Fault; f != nil && f.Pods != nil {
			suite.Output += "fault: " + page.Line(step.Name) + " hit " + text.Plural(*f.Pods, "pod") + "\n"
		}
		for _, check := range step.Checks {
			outcome := fmt.Sprintf("want %s, got %s", check.Want(), cmp.Or(check.Got(), "nothing"))
			if check.Saw() != nil {
				outcome += " (saw " + recorded(check.Saw()) + ")"
			}
			suite.add(step.Name+": "+checkName(check), 0, check.Verdict(), outcome, checkName(check)+": "+outcome)
		}
	}
	if !explained {
		suite.add("run", r.Seconds, r.Verdict, digest.Failure(r), diagnosis(r))
	}

	data, err := xml.MarshalIndent(junitRoot{junitTotals: suite.junitTotals, Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, data)
	return err
}

func (s *junitSuite) add(name string, length float64, verdict result.Verdict, message, body string) {
	s.uses[name]++
	if s.uses[name] > 1 {
		name = fmt.Sprintf("%s (%d)", name, s.uses[name])
	}
	c := junitCase{Name: page.Line(name), Class: s.Name, Time: junitTime(length)}
	message, _, _ = strings.Cut(page.Lines(message), "\n")
	switch verdict {
	case result.Passed:
	case result.Skipped:
		c.Skipped = &junitMessage{Message: "not run"}
		s.Skipped++
	case result.Failed:
		c.Failure = &junitMessage{message, page.Lines(body)}
		s.Failures++
	default:
		c.Error = &junitMessage{message, page.Lines(body)}
		s.Errors++
	}
	s.Tests++
	s.Cases = append(s.Cases, c)
}

func junitTime(seconds float64) string { return fmt.Sprintf("%.3f", seconds) }
