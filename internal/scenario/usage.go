package scenario

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/fakenode/usage"
)

// UsageKeys are amounts of the resources that the metrics API reports.
type UsageKeys struct {
	CPU    *quantity `json:"cpu" doc:"Such as 250m."`
	Memory *quantity `json:"memory" doc:"Such as 512Mi."`
}

type usageSpec struct {
	Written
	UsageKeys
}

// Usage checks the amounts that w holds under a key.
func (b *builder) Usage(key string, keys UsageKeys, w Written) corev1.ResourceList {
	if !w.Has("cpu") && !w.Has("memory") {
		b.Problem(w.At(), "%s needs cpu, memory or both", key)
	}
	amounts := corev1.ResourceList{}
	for name, amount := range map[corev1.ResourceName]*quantity{corev1.ResourceCPU: keys.CPU, corev1.ResourceMemory: keys.Memory} {
		if amount == nil {
			continue
		}
		amounts[name] = amount.value
		if most := usage.Most[name]; !usage.Possible(name, amount.value) {
			b.Problem(w.At(string(name)), "%s must be at most %s", name, most.String())
		} else if name == corev1.ResourceMemory && strings.HasSuffix(amount.value.String(), "m") && amount.value.CmpInt64(1000) < 0 {
			b.Problem(w.At(string(name)), "%s is %s, where m means thousandths of a byte; write Mi", name, amount.value.String())
		}
	}
	return amounts
}

func (b *builder) usageAnnotations(spec *usageSpec, annotations map[string]string) {
	if spec == nil {
		return
	}
	for name, amount := range b.Usage("usage", spec.UsageKeys, spec.Written) {
		annotations[usage.Annotations[name]] = amount.String()
	}
}
