package manifests

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"sync"
	"text/template"

	"sigs.k8s.io/kwok/pkg/apis/v1alpha1"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/names"
)

const (
	// SinceAnnotation records when a pod's containers began to be created or
	// to run. Delays count from it because status times are whole seconds.
	SinceAnnotation = "scalesim/since"
	// removingAnnotation is on a pod that pod-delete has ended, and goes on to delete.
	removingAnnotation = "scalesim/removing"
)

// annotationRule says which values a behaviour annotation takes.
type annotationRule struct{ Key, Pattern, Want string }

const (
	durationPattern = `0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+`
	aDuration       = "a duration such as 30s"
)

// ownRules are those of scalesim's annotations.
var ownRules = []annotationRule{
	{names.StartDelay, durationPattern, aDuration},
	{names.StartDelayMax, durationPattern, aDuration},
	{names.RunTime, durationPattern + "|" + names.Forever, aDuration + ", or " + names.Forever},
	{names.RunTimeMax, durationPattern, aDuration},
	{names.RestartDelay, durationPattern, aDuration},
	{names.ExitCode, `1?[0-9]?[0-9]|2[0-4][0-9]|25[0-5]`, "a whole number from 0 to 255"},
	{names.FailurePercent, `[0-9]?[0-9]([.][0-9]+)?|100([.]0+)?`, "a number from 0 to 100"},
	{names.ReadinessGates, names.Honor, names.Honor},
	{names.ImagePull, names.Fail, names.Fail},
	{names.References, names.Honor, names.Honor},
}

// kwokDelays names the annotations with which upstream's stages of these names take their delay.
func kwokDelays(stages ...string) (keys []string) {
	for _, name := range stages {
		keys = append(keys, name+kubelet.StageAnnotations+"delay", name+kubelet.StageAnnotations+"jitter-delay")
	}
	return keys
}

var (
	// These three pass before init containers run, while they do, and afterwards.
	createDelays = kwokDelays("pod-create", "pod-init-container-running")
	initDelays   = kwokDelays("pod-init-container-completed")
	readyDelays  = kwokDelays("pod-ready")

	ownStartDelays = []string{names.StartDelay, names.StartDelayMax}
	startDelays    = slices.Concat(createDelays, initDelays, readyDelays, ownStartDelays)
	runTimes       = append(kwokDelays("pod-complete"), names.RunTime, names.RunTimeMax)
	stopDelays     = kwokDelays("pod-delete")
)

func annotationRules() []annotationRule {
	rules := slices.Clone(ownRules)
	for _, key := range slices.Concat(startDelays, runTimes, stopDelays) {
		if strings.Contains(key, kubelet.StageAnnotations) {
			rules = append(rules, annotationRule{key, durationPattern, aDuration})
		}
	}
	return rules
}

//go:embed patches.tmpl
var patchesSource string

var patches = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Delims("<%", "%>").Option("missingkey=error").Parse(patchesSource))
})

var blankLines = regexp.MustCompile(`\n\s*\n`)

// stageTemplate expands one definition of patches.tmpl into a template for KWOK.
func stageTemplate(name string) string {
	var out strings.Builder
	must(patches().ExecuteTemplate(&out, name, map[string]any{
		"Rules": annotationRules(), "Since": SinceAnnotation, "Removing": removingAnnotation,
		"CreateDelays": createDelays, "InitDelays": initDelays, "ReadyDelays": readyDelays, "OwnStartDelays": ownStartDelays,
		"StopDelays": stopDelays, "RestartDelay": names.RestartDelay,
		"StartDelays": startDelays, "Clocks": slices.Concat(startDelays, runTimes), "References": names.References,
		"StrayReason": kubelet.StrayReason, "StrayMessage": kubelet.StrayMessage, "UntaintedOctet": kubelet.UntaintedOctet,
		"RunTime": names.RunTime, "RunTimeMax": names.RunTimeMax, "Forever": names.Forever,
		"ExitCode": names.ExitCode, "FailurePercent": names.FailurePercent,
		"ReadinessGates": names.ReadinessGates, "Honor": names.Honor, "ImagePull": names.ImagePull,
		"Volume": names.Volume, "Fake": names.Fake, "Owner": names.Owner,
		"Provisioner": names.Provisioner, "StorageClass": names.StorageClass,
	}))
	return UniqueAddresses(blankLines.ReplaceAllString(strings.TrimSpace(out.String()), "\n")) + "\n"
}

// patchStatus is the step that sends a template to the status subresource.
func patchStatus(patchType v1alpha1.StagePatchType, template string) []v1alpha1.StageStep {
	return []v1alpha1.StageStep{{Patch: &v1alpha1.StagePatch{Subresource: "status", Type: &patchType, Template: template}}}
}

// patchPod is the step that sends one definition of patches.tmpl.
func patchPod(name string) []v1alpha1.StageStep {
	return patchStatus(v1alpha1.StagePatchTypeMergePatch, stageTemplate(name))
}
