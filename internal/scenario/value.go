package scenario

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text"
)

// The syntax of values, shared with the JSON Schema.
const (
	numberPattern   = `(\d+\.?\d*|\.\d+)`
	durationPattern = `(0|(` + numberPattern + `(ns|us|µs|μs|ms|s|m|h))+)`
	ratePattern     = numberPattern + ` */ *(s|m|h|` + durationPattern + `)`
	percentPattern  = numberPattern + ` *%`
)

var (
	numberSyntax   = regexp.MustCompile(`^` + numberPattern + `$`)
	durationSyntax = regexp.MustCompile(`^` + durationPattern + `$`)
	rateSyntax     = regexp.MustCompile(`^` + ratePattern + `$`)
	percentSyntax  = regexp.MustCompile(`^` + percentPattern + `$`)
)

// duration is a length of time that may be zero.
type duration time.Duration

func (d *duration) parse(node *input.Node) error {
	value, err := time.ParseDuration(node.Text)
	if err != nil || !durationSyntax.MatchString(node.Text) {
		return mustBe("a duration such as 500ms, 30s or 10m", node)
	}
	if value > maxDuration {
		return fmt.Errorf("must be at most %.0fh, not %s", maxDuration.Hours(), node.Text)
	}
	*d = duration(value)
	return nil
}

func (d duration) String() string { return time.Duration(d).String() }

// Delay is a duration for the keys of verbs.
type Delay = duration

// Period is a length of time above zero.
type Period time.Duration

func (p *Period) parse(node *input.Node) error {
	if err := (*duration)(p).parse(node); err != nil {
		return err
	}
	if *p == 0 {
		return errors.New("must be longer than zero")
	}
	return nil
}

// runTime is a duration or forever.
type runTime struct {
	length  duration
	forever bool
}

func (r *runTime) parse(node *input.Node) error {
	r.forever = node.Text == names.Forever
	if !r.forever && r.length.parse(node) != nil {
		return mustBe("forever or a duration such as 30s", node)
	}
	return nil
}

// rate is per second.
type rate float64

func (r *rate) parse(node *input.Node) error {
	if parts := rateSyntax.FindStringSubmatch(node.Text); parts != nil {
		count, _ := strconv.ParseFloat(parts[1], 64)
		if len(parts[2]) == 1 && parts[2] != "0" {
			parts[2] = "1" + parts[2]
		}
		interval, _ := time.ParseDuration(parts[2])
		if perSecond := count / interval.Seconds(); perSecond >= 1/maxDuration.Seconds() && perSecond <= 1e9 {
			*r = rate(perSecond)
			return nil
		}
	}
	return mustBe("a rate above zero such as 20/s or 600/m", node)
}

// Percent is written with its sign, since a bare 0.5 could mean a half.
type Percent float64

func (p *Percent) parse(node *input.Node) error {
	if parts := percentSyntax.FindStringSubmatch(node.Text); parts != nil {
		if value, err := strconv.ParseFloat(parts[1], 64); err == nil {
			*p = Percent(value)
			return nil
		}
	}
	return mustBe("a percentage such as 25%", node)
}

// Share is from 0 to 100. Its key says that it is a percentage, so the sign is optional.
type Share float64

func (s *Share) parse(node *input.Node) error {
	text := strings.TrimSpace(strings.TrimSuffix(node.Text, "%"))
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || !numberSyntax.MatchString(text) || value > 100 {
		return mustBe("from 0 to 100", node)
	}
	*s = Share(value)
	return nil
}

type quantity struct{ value resource.Quantity }

func (q *quantity) parse(node *input.Node) error {
	value, err := input.Quantity(node.Text)
	if err != nil || value.Sign() < 0 {
		return mustBe("a quantity such as 64, 500m or 512Gi", node)
	}
	q.value = value
	return nil
}

// StateName is a state that can be asked for, which Undefined cannot.
type StateName state.State

func stateNames() []string {
	var names []string
	for _, known := range state.All() {
		if known != state.Undefined {
			names = append(names, string(known))
		}
	}
	return names
}

func (s *StateName) parse(node *input.Node) error {
	if names := stateNames(); !slices.Contains(names, node.Text) {
		return fmt.Errorf("%w%s", mustBe(text.Or(names), node), input.Suggest(node.Text, names))
	}
	*s = StateName(node.Text)
	return nil
}

// located is text with its position.
type located struct {
	text string
	at   input.Position
}

func (l *located) parse(node *input.Node) error {
	if node.Kind != input.Scalar || node.Text == "" {
		return mustBe("text", node)
	}
	*l = located{node.Text, node.Position}
	return nil
}

// oneOrMore is a list whose brackets may be left out around a single item.
type oneOrMore []*located

func (oneOrMore) allowsSingle() {}

// These types only tell the schema what a deferred value may be.
type (
	// Anything is any value.
	Anything struct{}
	// Mapping is an arbitrary object.
	Mapping      struct{}
	fileOrInline struct{}
	waitOrSwitch struct{}
)

// optionalText is text that may be empty.
type optionalText string

func (t *optionalText) parse(node *input.Node) error {
	if node.Kind != input.Scalar {
		return mustBe("text", node)
	}
	*t = optionalText(node.Text)
	return nil
}

// Factor multiplies a count.
type Factor float64

const maxFactor = 1_000_000

func (f *Factor) parse(node *input.Node) error {
	value, isNumber := node.Value.(float64)
	if whole, isWhole := node.Value.(int64); isWhole {
		value, isNumber = float64(whole), true
	}
	if !isNumber || value < 0 || value > maxFactor || math.IsNaN(value) {
		return mustBe("a number from 0 to 1000000, such as 1.5", node)
	}
	*f = Factor(value)
	return nil
}

// Of rounds up. It takes the factor as a decimal of twelve digits, so that 1.1
// of 10 is 11, although the nearest binary fraction is a little over 1.1.
func (f Factor) Of(n int64) int64 {
	exact, _ := new(big.Rat).SetString(strconv.FormatFloat(float64(f), 'e', 11, 64)) // a factor is finite
	exact.Mul(exact, big.NewRat(n, 1))
	whole, rest := new(big.Int).QuoRem(exact.Num(), exact.Denom(), new(big.Int))
	return whole.Int64() + int64(rest.Sign())
}

// Quantities are amounts of resources, by name.
type Quantities map[string]quantity

// List gives them as Kubernetes has them.
func (q Quantities) List() corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range q {
		list[corev1.ResourceName(name)] = amount.value
	}
	return list
}
