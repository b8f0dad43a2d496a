// Package latency carries the embedded control plane's own latencies, as histograms, to a run.
package latency

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/scalesim/scalesim/internal/kube"
)

// Path is the API server's endpoint. Unlike /metrics, it is cheap enough to read after every step.
const Path = "/scalesim/latency"

// Source is what a histogram times.
type Source string

// The sources.
const (
	Request Source = "request"
	Attempt Source = "attempt"
	Webhook Source = "webhook"
)

// Key names a histogram. Name is a request's resource, or a webhook's name.
type Key struct {
	Source Source `json:"source"`
	Name   string `json:"name,omitempty"`
	Verb   string `json:"verb,omitempty"`
	Scope  string `json:"scope,omitempty"`
}

// Range is the times above one and up to another, in seconds. AtMost is 0 if there is no upper bound.
type Range struct {
	Above  float64 `json:"gt"`
	AtMost float64 `json:"le"`
}

// Bucket counts the times in a range.
type Bucket struct {
	Range
	Count int `json:"n"`
}

// Series is one histogram, or a part of it.
type Series struct {
	Key
	Buckets []Bucket `json:"buckets"`
}

// Answer is the endpoint's. Missing says why it lacks the scheduler's part.
type Answer struct {
	Series  []Series `json:"series"`
	Missing string   `json:"missing,omitempty"`
}

// Counts holds the histograms since the control plane started.
type Counts map[Key]map[Range]int

func (c Counts) add(key Key, in Range, n int) {
	if c[key] == nil {
		c[key] = map[Range]int{}
	}
	c[key][in] += n
}

// Since lists what each histogram has gained since an earlier reading, in no order.
func (c Counts) Since(earlier Counts) (grown []Series) {
	for key, counts := range c {
		series := Series{Key: key}
		for in, n := range counts {
			if n -= earlier[key][in]; n > 0 {
				series.Buckets = append(series.Buckets, Bucket{in, n})
			}
		}
		if series.Buckets != nil {
			grown = append(grown, series)
		}
	}
	return grown
}

// Read fetches the counts so far.
func Read(ctx context.Context, client *kube.Client) (Counts, error) {
	var answer Answer
	err := kube.Retry(ctx, func() error {
		body, err := client.Typed.Discovery().RESTClient().Get().AbsPath(Path).DoRaw(ctx)
		if err != nil {
			return err
		}
		return json.Unmarshal(body, &answer)
	})
	if apierrors.IsNotFound(err) {
		err = errors.New("the cluster was started by an older scalesim; stop it and start it again")
	} else if err == nil && answer.Missing != "" {
		err = errors.New(answer.Missing)
	}
	if err != nil {
		return nil, fmt.Errorf("read the control plane's latencies: %w", err)
	}
	counts := Counts{}
	for _, series := range answer.Series {
		for _, bucket := range series.Buckets {
			counts.add(series.Key, bucket.Range, bucket.Count)
		}
	}
	return counts, nil
}

// Recorder counts times. The zero value is ready.
type Recorder struct {
	mu     sync.Mutex
	counts Counts
}

// Observe counts one.
func (r *Recorder) Observe(key Key, took time.Duration) {
	in := rangeOf(took)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts == nil {
		r.counts = Counts{}
	}
	r.counts.add(key, in, 1)
}

// Series lists all that it has counted.
func (r *Recorder) Series() []Series {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts.Since(nil)
}

// rangeOf rounds up to two digits. So a percentile is within a tenth, and a limit such as 250ms falls between two buckets.
func rangeOf(took time.Duration) Range {
	const shortest = 100 * time.Microsecond
	if took <= shortest {
		return Range{0, shortest.Seconds()}
	}
	width := shortest / 10
	for took > 100*width {
		width *= 10
	}
	above := (took - 1) / width * width
	return Range{above.Seconds(), (above + width).Seconds()}
}
