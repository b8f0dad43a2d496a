package metric

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Selector picks the series of a Prometheus metric that have some labels. With all
// of a series' labels, it is that series' name.
type Selector struct {
	Name   string
	Labels map[string]string
}

var (
	selectorSyntax = regexp.MustCompile(`(?s)^([A-Za-z_:][A-Za-z0-9_:]*)(?:\{(.*)\})?$`)
	// A plain value needs no quotes, which are awkward inside YAML's own.
	labelSyntax = regexp.MustCompile(`^\s*([A-Za-z_][A-Za-z0-9_]*)\s*=\s*("(?:[^"\\]|\\.)*"|[\w./:+-]+)\s*(?:,\s*|$)`)
)

// ParseSelector reads NAME or NAME{label="value", ...}.
func ParseSelector(text string) (Selector, error) {
	parts := selectorSyntax.FindStringSubmatch(text)
	if parts == nil {
		return Selector{}, fmt.Errorf(`%.70q is not the name of a Prometheus metric, or a name with labels such as requests_total{code="200"}`, text)
	}
	selector := Selector{parts[1], map[string]string{}}
	for rest := parts[2]; rest != ""; {
		label := labelSyntax.FindStringSubmatch(rest)
		if label == nil {
			return Selector{}, fmt.Errorf(`the labels of %.70q must be written label="value"; there is no other operator`, text)
		}
		name, value := label[1], label[2]
		if _, twice := selector.Labels[name]; twice {
			return Selector{}, fmt.Errorf("%.70q has the label %s twice", text, name)
		}
		if value[0] == '"' {
			var err error
			if value, err = strconv.Unquote(value); err != nil {
				return Selector{}, fmt.Errorf("the value of %s in %.70q has an escape that is not valid", name, text)
			}
		}
		selector.Labels[name], rest = value, rest[len(label[0]):]
	}
	return selector, nil
}

// String lists the labels in order.
func (s Selector) String() string {
	if len(s.Labels) == 0 {
		return s.Name
	}
	var pairs []string
	for _, label := range slices.Sorted(maps.Keys(s.Labels)) {
		pairs = append(pairs, label+"="+strconv.Quote(s.Labels[label]))
	}
	return s.Name + "{" + strings.Join(pairs, ",") + "}"
}

// Matches reports whether a series is among those picked.
func (s Selector) Matches(series Selector) bool {
	if s.Name != series.Name {
		return false
	}
	for label, value := range s.Labels {
		if series.Labels[label] != value {
			return false
		}
	}
	return true
}

// BaseName is a selector's text without its labels.
func BaseName(selector string) string {
	name, _, _ := strings.Cut(selector, "{")
	return name
}
