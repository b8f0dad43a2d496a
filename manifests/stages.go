package manifests

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	nodefast "sigs.k8s.io/kwok/kustomize/stage/node/fast"
	heartbeat "sigs.k8s.io/kwok/kustomize/stage/node/heartbeat-with-lease"
	"sigs.k8s.io/kwok/pkg/apis/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/names"
)

const (
	// weight lets a scalesim-* stage win over KWOK's own, whose weights are small.
	weight = 10000
	// inClusterOnly marks a stage that only a stock KWOK has a use for.
	inClusterOnly = "scalesim/in-cluster-only"
)

// Stages returns multi-document YAML with the simulated StorageClass, the
// stages named scalesim-*, and five default stages under the names of KWOK's
// fast stages. The first two also work beside KWOK's own fast stages.
func Stages() []byte {
	return bytes.Clone(stagesBundle())
}

var stagesBundle = sync.OnceValue(func() []byte {
	documents := [][]byte{[]byte(storageClass)}
	// Stock KWOK heeds leases for pods only if it meets a node stage first. The
	// default pod stages come last, so that they never see an annotated pod alone.
	for _, s := range slices.Concat(nodeStages(), behaviourStages(), volumeStages(), defaultPodStages()) {
		document, err := yaml.Marshal(s)
		must(err)
		documents = append(documents, document)
	}
	return join(documents...)
})

// stage is a Stage without the status that a manifest must not have.
type stage struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta  `json:"metadata"`
	Spec            v1alpha1.StageSpec `json:"spec"`
}

func newStage(name string, spec v1alpha1.StageSpec) stage {
	return stage{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.StageKind},
		Metadata: metav1.ObjectMeta{Name: name},
		Spec:     spec,
	}
}

func upstream(document string) stage {
	var s stage
	must(yaml.UnmarshalStrict([]byte(document), &s))
	return s
}

// yielding makes default stages lose to any other that matches. KWOK draws lots among
// stages of no weight, so a user's would reach half of the objects. But it leaves out
// a stage whose weight is no number, unless that stage alone matches.
func yielding(defaults ...stage) []stage {
	for i := range defaults {
		defaults[i].Spec.WeightFrom = &v1alpha1.ExpressionFrom{JQ: &v1alpha1.ExpressionJQ{Expression: `"none"`}}
	}
	return defaults
}

// must guards steps whose input is compiled in, and so fail in every test or in none.
func must(err error) {
	if err != nil {
		panic("manifests: " + err.Error())
	}
}

func matchCEL(all ...string) *v1alpha1.StageSelector {
	return &v1alpha1.StageSelector{MatchExpressions: []v1alpha1.MatchExpression{
		{CEL: &v1alpha1.ExpressionCEL{Expression: strings.Join(all, " && ")}},
	}}
}

func matchJQ(all ...string) *v1alpha1.StageSelector {
	return &v1alpha1.StageSelector{MatchExpressions: []v1alpha1.MatchExpression{
		{JQ: &v1alpha1.SelectorJQ{Key: strings.Join(all, " and "), Operator: v1alpha1.SelectorOpIn, Values: []string{"true"}}},
	}}
}

// Stages of other kinds than Pod use jq only. KWOK compiles each kind's CEL on
// a goroutine of its own, into shared maps with no lock, and can crash doing so.

func nodeStages() []stage {
	// Unquoted, a kernel version such as 6.1 becomes a number and the patch is refused.
	initialize := upstream(nodefast.DefaultNodeInit)
	initialize.Spec.Next.StatusTemplate = regexp.MustCompile(`\{\{ or (\$nodeInfo\.\w+) (\S+) \}\}`).
		ReplaceAllString(initialize.Spec.Next.StatusTemplate, `{{ with $1 }}{{ Quote . }}{{ else }}{{ $2 }}{{ end }}`)
	initialize.Spec.Next.StatusTemplate = keepingConditions(initialize.Spec.Next.StatusTemplate)
	initialize.Spec.Selector.MatchExpressions = append(initialize.Spec.Selector.MatchExpressions, matchJQ(
		`((.metadata.annotations["`+names.ConditionPrefix+`Ready"] // "True") != ([.status.conditions[]? | select(.type == "Ready") | .status][0]))`).MatchExpressions...)

	// KWOK plays a queued heartbeat even after losing the lease. Tied to a
	// resourceVersion, it cannot revive a node that went down meanwhile.
	beat := upstream(heartbeat.DefaultNodeHeartbeatWithLease)
	status := strings.ReplaceAll("\n"+strings.TrimSpace(keepingConditions(beat.Spec.Next.StatusTemplate)), "\n", "\n  ")
	beat.Spec.Next, beat.Spec.Steps = nil, patchStatus(v1alpha1.StagePatchTypeStrategicMergePatch,
		"metadata:\n  resourceVersion: {{ Quote .metadata.resourceVersion }}\nstatus:"+strings.ReplaceAll(status, "\n  \n", "\n")+"\n")

	return yielding(initialize, beat)
}

// keepingConditions makes a template of upstream's write what patchNodes has set, in place of a healthy node's conditions.
func keepingConditions(template string) string {
	orKept := func(field, kept string) string {
		return `{{ if $kept }}` + kept + `{{ else }}{{ .` + field + ` | Quote }}{{ end }}`
	}
	return strings.NewReplacer(
		`{{ range NodeConditions }}`, `{{ range NodeConditions }}{{ $kept := "" }}{{ $key := print "`+names.ConditionPrefix+`" .type }}`+
			`{{ with $.metadata.annotations }}{{ $kept = index . $key }}{{ end }}`,
		`{{ .status | Quote }}`, orKept("status", `{{ Quote $kept }}`),
		`{{ .reason | Quote }}`, orKept("reason", names.ConditionReason),
		`{{ .message | Quote }}`, orKept("message", names.ConditionMessage),
	).Replace(template)
}

const storageClass = `apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: ` + names.StorageClass + `
provisioner: ` + names.Provisioner + `
reclaimPolicy: Delete
volumeBindingMode: Immediate
`

// volumeStages acts as an external provisioner. The cluster's own volume
// controller asks for the volume, binds it and releases it.
func volumeStages() []stage {
	claims := matchJQ(jqLive, `.spec.volumeName == null`)
	claims.MatchAnnotations = map[string]string{"volume.kubernetes.io/storage-provisioner": names.Provisioner}
	volumes := matchJQ(jqLive, `.status.phase == "Released"`, `.spec.persistentVolumeReclaimPolicy == "Delete"`)
	volumes.MatchLabels = map[string]string{names.Volume: names.Fake}
	return []stage{
		newStage("scalesim-volume-provision", v1alpha1.StageSpec{
			ResourceRef: v1alpha1.StageResourceRef{APIGroup: "v1", Kind: "PersistentVolumeClaim"}, Weight: weight,
			Selector: claims,
			Steps:    []v1alpha1.StageStep{{Apply: &v1alpha1.StageApply{Template: stageTemplate("volume")}}},
		}),
		newStage("scalesim-volume-delete", v1alpha1.StageSpec{
			ResourceRef: v1alpha1.StageResourceRef{APIGroup: "v1", Kind: "PersistentVolume"}, Weight: weight,
			Selector: volumes,
			Steps:    []v1alpha1.StageStep{{Delete: true}},
		}),
	}
}
