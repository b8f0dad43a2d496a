package scenario

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// timeScale is how many of the scenario's seconds pass in a real one.
type timeScale float64

// Slowed down any further, the longest duration would overflow.
const minTimeScale, maxTimeScale = 0.01, 1e6

// autoTimeScale is a scale of 1 with the idle time skipped.
const autoTimeScale timeScale = -1

func (s *timeScale) parse(node *input.Node) error {
	if node.Text == "auto" {
		*s = autoTimeScale
		return nil
	}
	value, err := strconv.ParseFloat(node.Text, 64)
	if err != nil || !numberSyntax.MatchString(node.Text) || value < minTimeScale || value > maxTimeScale {
		return mustBe("a number from 0.01 to 1000000, such as 30, or auto", node)
	}
	*s = timeScale(value)
	return nil
}

// real is how long a time of the scenario's takes.
func (s timeScale) real(d time.Duration) time.Duration { return time.Duration(float64(d) / float64(s)) }

var delayAnnotations = []string{names.StartDelay, names.StartDelayMax, names.RunTime, names.RunTimeMax, names.RestartDelay}

func isDelayAnnotation(key string) bool {
	_, name, ofStage := strings.Cut(key, ".stage.kwok.x-k8s.io/")
	return slices.Contains(delayAnnotations, key) || ofStage && (name == "delay" || name == "jitter-delay")
}

// ScaleDelays puts the delay annotations in an object or a patch into real time, in
// place. It looks everywhere, since a custom resource may keep those of its pods under any key.
func (b *builder) ScaleDelays(value any) {
	if b.timeScale == 1 {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			b.ScaleDelays(item)
		}
	case map[string]any:
		// A JSON patch names the annotation in its path.
		path, _ := value["path"].(string)
		patched := strings.ReplaceAll(path[strings.LastIndex(path, "/")+1:], "~1", "/")
		for key, item := range value {
			text, isText := item.(string)
			if !isText {
				b.ScaleDelays(item)
				continue
			}
			if !isDelayAnnotation(key) && (key != "value" || !isDelayAnnotation(patched)) {
				continue
			}
			// What cannot be read is left for the pod's status to complain of.
			if delay, err := time.ParseDuration(text); err == nil && durationSyntax.MatchString(text) {
				value[key] = duration(b.timeScale.real(delay)).annotation()
			}
		}
	}
}

// Arrivals is Pace for the copies of an apply, which follow the time scale.
func (d *Draft) Arrivals(copies Copies, keys PaceKeys, w Written) plan.Pace {
	pace := d.Pace(keys, w)
	pace.Times = copies.arrivals
	pace.Rate *= float64(d.timeScale)
	pace.RampTo *= float64(d.timeScale)
	return pace
}

// ScaleDeadlines puts each activeDeadlineSeconds in an object or a patch into real time, in place.
// Kubernetes takes only whole seconds, so one that rounding would change by over a tenth is refused.
// So is, under timeScale: auto, any time that Kubernetes would count on another clock.
func (b *builder) ScaleDeadlines(value any, at input.Position) {
	const key = "activeDeadlineSeconds"
	if b.timeScale == 1 && !b.skipsIdleTime {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			b.ScaleDeadlines(item, at)
		}
	case map[string]any:
		if b.skipsIdleTime {
			b.checkFieldsTimers(value, at)
		}
		path, _ := value["path"].(string)
		for name, item := range value {
			seconds, isNumber := item.(int64)
			if !isNumber || name != key && (name != "value" || !strings.HasSuffix(path, "/"+key)) {
				b.ScaleDeadlines(item, at)
				continue
			}
			exact := float64(seconds) / float64(b.timeScale)
			if value[name] = int64(math.Round(exact)); math.Abs(math.Round(exact)-exact) > exact/10 {
				b.Problem(at, "at timeScale %g, %s: %d is %.2g real seconds, and Kubernetes takes only whole ones: use a lower timeScale, or a multiple of it", b.timeScale, key, seconds, exact)
			}
		}
	}
}
