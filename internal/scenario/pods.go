package scenario

import (
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/fakenode/usage"
	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// podAnnotations translates an apply step's pods into what the stages act on.
func (b *builder) podAnnotations(node *input.Node) map[string]string {
	var spec *PodsKeys
	if node != nil {
		b.decode("pods", node, &spec)
	}
	if spec == nil {
		return nil
	}
	annotations := map[string]string{}
	b.startAnnotations(spec, annotations)
	b.exitAnnotations(spec, annotations)
	b.usageAnnotations(spec.Usage, annotations)
	if spec.ReadinessGates != "" {
		annotations[names.ReadinessGates] = names.Honor
	}
	if spec.References != "" {
		annotations[names.References] = names.Honor
	}
	if spec.ImagePull != "" {
		annotations[names.ImagePull] = names.Fail
	}
	if spec.RestartDelay != nil {
		annotations[names.RestartDelay] = spec.RestartDelay.annotation()
	}
	return annotations
}

// annotation rounds to the milliseconds in which KWOK counts.
func (d duration) annotation() string { return time.Duration(d).Round(time.Millisecond).String() }

func (b *builder) startAnnotations(spec *PodsKeys, annotations map[string]string) {
	b.Exclusive("pods", spec.Written, false, "startDelayMax", "jitter")
	var shortest duration
	if spec.StartDelay != nil {
		shortest = *spec.StartDelay
		annotations[names.StartDelay] = shortest.annotation()
	}
	longest := spec.StartDelayMax
	if spec.Jitter != nil {
		longest = new(shortest + *spec.Jitter)
	}
	if longest == nil {
		return
	}
	if *longest < shortest {
		b.Problem(spec.At("startDelayMax"), "startDelayMax must be at least startDelay, which is %s", shortest)
	}
	annotations[names.StartDelay], annotations[names.StartDelayMax] = shortest.annotation(), longest.annotation()
}

func (b *builder) exitAnnotations(spec *PodsKeys, annotations map[string]string) {
	if spec.RunTime != nil && spec.RunTime.forever {
		annotations[names.RunTime] = names.Forever
		for _, key := range []string{"runTimeMax", "exitCode", "failurePercent"} {
			if spec.Has(key) {
				b.Problem(spec.Node.KeyAt(key), "%s has no effect on pods that run forever", key)
			}
		}
		return
	}
	var shortest duration
	if spec.RunTime != nil {
		shortest = spec.RunTime.length
		annotations[names.RunTime] = shortest.annotation()
	}
	if longest := spec.RunTimeMax; longest != nil {
		if *longest < shortest {
			b.Problem(spec.At("runTimeMax"), "runTimeMax must be at least runTime, which is %s", shortest)
		}
		annotations[names.RunTime], annotations[names.RunTimeMax] = shortest.annotation(), longest.annotation()
	}
	if spec.ExitCode != nil {
		annotations[names.ExitCode] = strconv.Itoa(*spec.ExitCode)
	}
	if spec.FailurePercent != nil {
		annotations[names.FailurePercent] = strconv.FormatFloat(float64(*spec.FailurePercent), 'f', -1, 64)
		if spec.ExitCode != nil && *spec.ExitCode == 0 && *spec.FailurePercent > 0 {
			b.Problem(spec.At("exitCode"), "failurePercent needs an exitCode other than 0")
		}
	}
}

// annotatePods writes annotations into every pod template, and counts the templates.
func annotatePods(objects []input.Object, annotations map[string]string) (templates int) {
	for _, object := range objects {
		manifest.PodTemplates(object.Object, func(metadata, _ map[string]any) {
			existing, _ := metadata["annotations"].(map[string]any)
			if existing == nil {
				existing = map[string]any{}
				metadata["annotations"] = existing
			}
			for key, value := range annotations {
				existing[key] = value
			}
			templates++
		})
	}
	return templates
}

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
