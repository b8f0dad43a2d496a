package report

import (
	"fmt"
	"io"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func rendered[T any](t *testing.T, write func(io.Writer, T) error, input T) string {
	t.Helper()
	var out strings.Builder
	check(t, write(&out, input))
	return out.String()
}

func plainText(w io.Writer, r *result.Result) error { return Text(w, r, false) }

// failedRun has every field of a result.
func failedRun(t *testing.T) *result.Result {
	t.Helper()
	r, err := result.Load("../verdict/result/testdata/v1.json")
	check(t, err)
	return r
}

// largeRun is a passed run of 100,000 pods, with the given number of steps.
func largeRun(t *testing.T, steps int) *result.Result {
	t.Helper()
	r := failedRun(t)
	deploy, fault := r.Steps[0], r.Steps[2].Fault
	r.Verdict, r.Reason, r.Unreliable, r.Warnings, r.Steps, r.Series = result.Passed, "", nil, nil, nil, nil
	r.Nodes, r.Seconds = 5000, 900
	ready := &result.Distribution{Count: 100000, Min: 1, Mean: 21, P50: 18, P90: 40, P99: 61, Max: 80}
	for bin := range 40 {
		ready.Histogram = append(ready.Histogram, int(4000*float64(bin+1)*math.Exp(-float64(bin)/4.5)))
	}
	deploy.Latency.PodReady, deploy.Pods.Ready = ready, 100000
	for i := range steps {
		step := deploy
		step.Name, step.Seconds = fmt.Sprint("wave-", i), 880/float64(steps)
		step.Start = 6 + float64(i)*step.Seconds
		if i%4 == 2 {
			step.Verb, step.Fault = "failNodes", fault
		}
		r.Steps = append(r.Steps, step)
	}
	for i := range 20000 {
		at := float64(i) * 0.044
		pods := func(lag float64) int { return int(min(max(at-lag, 0)*500, 100000)) }
		point := result.Point{At: at, Created: pods(6), Bound: pods(20), Ready: pods(27), NodesReady: 5000}
		if at > 450 && at < 560 {
			point.Ready, point.NodesReady = 67000+int(max(0, at-494)*500), 3350
		}
		r.Series = append(r.Series, point)
	}
	return r
}

// runAt is a small passed run, some days after the first.
func runAt(day int, params map[string]any, seconds float64) result.Stored {
	return result.Stored{Path: fmt.Sprintf("out/%d/result.json", day), Result: &result.Result{
		Scenario: "web", Verdict: result.Passed, Params: params, Seconds: seconds + 5, SetupSeconds: 5,
		Started: time.Date(2026, 1, 1+day, 0, 0, 0, 0, time.UTC),
		Steps:   []result.Step{{Name: "deploy", Verdict: result.Passed, Seconds: seconds}},
	}}
}

// appendToStrings appends text to every string that a user could have chosen.
func appendToStrings(v reflect.Value, text string) {
	switch v.Kind() {
	case reflect.Pointer:
		appendToStrings(v.Elem(), text)
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				appendToStrings(v.Field(i), text)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			appendToStrings(v.Index(i), text)
		}
	case reflect.Map:
		for _, key := range v.MapKeys() {
			value := v.MapIndex(key)
			if _, ok := value.Interface().(string); ok {
				value = reflect.ValueOf(text)
			}
			v.SetMapIndex(reflect.ValueOf(key.String()+text), value)
		}
	case reflect.String:
		if v.Type() != reflect.TypeFor[result.Verdict]() {
			v.SetString(v.String() + text)
		}
	default:
	}
}
