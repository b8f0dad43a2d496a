package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/kubernetes"
)

// writes counts mutating requests by resource, such as "pods/status".
type writes map[string]float64

var writeVerbs = []string{"POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"}

func readWrites(ctx context.Context, client kubernetes.Interface) (writes, error) {
	metrics, err := client.CoreV1().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the API server's metrics: %w", err)
	}
	return parseWrites(metrics)
}

func parseWrites(metrics []byte) (writes, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(metrics))
	if err != nil {
		return nil, fmt.Errorf("parse the API server's metrics: %w", err)
	}
	counts := writes{}
	for _, metric := range families["apiserver_request_total"].GetMetric() {
		labels := map[string]string{}
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if slices.Contains(writeVerbs, labels["verb"]) {
			counts[strings.Trim(labels["resource"]+"/"+labels["subresource"], "/")] += metric.GetCounter().GetValue()
		}
	}
	if len(counts) == 0 {
		// Every server writes as it starts, so this is no measurement of zero.
		return nil, errors.New("the API server's metrics have no writes in apiserver_request_total")
	}
	return counts, nil
}

func (w writes) total() (total float64) {
	for _, count := range w {
		total += count
	}
	return total
}
