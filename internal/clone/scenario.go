package clone

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// writer builds the scenario's text. It is written by hand, for the sake of its comments.
type writer struct {
	*translation
	text bytes.Buffer
	err  error
}

func (w *writer) printf(format string, args ...any) { fmt.Fprintf(&w.text, format+"\n", args...) }

// encode writes data from the cluster, each line after a margin.
func (w *writer) encode(margin string, value any) {
	var text bytes.Buffer
	encoder := yamlv3.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	w.err = errors.Join(w.err, encoder.Encode(value), encoder.Close())
	for line := range bytes.Lines(literal(text.Bytes())) {
		w.text.WriteString(margin)
		w.text.Write(line)
	}
}

// literal keeps text from being taken for a template.
func literal(text []byte) []byte { return bytes.ReplaceAll(text, []byte("${{"), []byte("$${{")) }

func (t *translation) writeScenario(nodes []runtime.Object, notes []string) error {
	w := &writer{translation: t}
	w.printf("# A copy of a cluster, made by `scalesim clone`. It is an ordinary scenario: edit it as you like.")
	for _, note := range notes {
		w.printf("# - %s", note)
	}
	w.printf(`apiVersion: scalesim/v1
kind: Scenario
metadata: {name: clone}
params:
  # Multiplies the users' load: the workloads that have the label %s, and any in added.yaml.
  factor: 1.0
  # A node label, such as %s or %s, whose domains are to fail.
  lose: ""
  # One value of that label. By default the scenario runs once for each.
  domain: ""`, scaleLabel, corev1.LabelTopologyZone, corev1.LabelHostname)
	// The more nodes there are, the later a heartbeat can be on a busy machine.
	w.printf(`cluster:
  # A real cluster takes about 50s to notice a dead node, and leaves its pods there for 5m more.
  nodeGracePeriod: "${{ params.lose == '' ? '10m' : '%ds' }}"
  defaultToleration: %ds`, min(50, 12+len(t.nodes)/25), tolerationSeconds)
	if len(t.quotas) > 0 {
		w.printf(`  # Otherwise it takes minutes until a quota stops counting a dead node's pods, and their controller tries again.
  flags:
    kube-controller-manager: "${{ params.lose == '' ? {} : {'resource-quota-sync-period': '5s', 'min-resync-period': '10s'} }}"`)
	}
	w.printf("nodes: []\nsteps:")
	w.bringUp(nodes)
	w.match()
	w.grow()
	w.printf(`- name: lose
  when: ${{ params.lose != '' || params.domain != '' }}
  failNodes:
    domain: ${{ params.lose }}
    each: ${{ params.domain == '' }}
    labels: "${{ params.domain == '' || params.lose == '' ? {} : {params.lose: params.domain} }}"`)
	if len(t.workloads) == 0 {
		w.printf("  # Without workloads a loss shows nothing, and a limit then fails.\n  limits: {recovery: 10m}")
	}
	t.files[ScenarioFile] = w.text.Bytes()
	return w.err
}

// The forms of a step that takes a file. settles leaves the verdict to the match, which can then say how far the whole copy differs.
const applies, settles, restores = "apply", "wait: settled, apply", "restore"

// bringUp writes the steps that make the copy.
func (w *writer) bringUp(nodes []runtime.Object) {
	var placed, pending, barePlaced, barePending, replicaSets, adopting []runtime.Object
	var unplaced []*workload
	for _, workload := range w.workloads {
		switch {
		case workload.beside > 0:
		case len(workload.pods) == 0 && workload.kind != daemonSetKind && workload.replicas > 0:
			unplaced = append(unplaced, workload)
		case workload.kind == podKind && workload.running > 0:
			barePlaced = append(barePlaced, workload.podObject(workload.pods[0]))
		case workload.kind == podKind:
			barePending = append(barePending, workload.podObject(workload.pods[0]))
		default:
			adopting = append(adopting, workload.object())
			if len(workload.pods) > 0 && workload.kind == deploymentKind {
				replicaSets = append(replicaSets, workload.replicaSet())
			} else if len(workload.pods) > 0 && workload.kind == statefulSetKind {
				placed = append(placed, workload.revision())
			}
			for _, p := range workload.pods {
				if isPlaced(p) {
					placed = append(placed, workload.podObject(p))
				} else {
					pending = append(pending, workload.podObject(p))
				}
			}
		}
	}
	w.steps("nodes", restores, nodes, "")
	w.steps("setup", applies, w.setup, "")
	w.steps("pods", restores, placed, "Each pod goes onto the node that it had.")
	w.steps("bare-pods", settles, barePlaced, "")
	w.steps("pending-pods", restores, pending, "")
	w.steps("pending-bare-pods", settles, barePending, "")
	w.steps("limit-ranges", applies, appendCopies(nil, w.limitRanges), "A range does not change the pods that are there before it.")
	for _, step := range w.steps("quotas", applies, appendCopies(nil, w.quotas), "A quota does not remove the pods that are there before it.") {
		w.printf("- {name: %s-in-force, wait: {target: %[1]s, condition: has(self.status) && has(self.status.hard)}}", step)
	}
	w.steps("replica-sets", restores, replicaSets, "")
	w.steps("workloads", settles, adopting, "The controllers adopt their pods. To try another template, add a patch after the step copy.")
	waves := w.waves(unplaced)
	if len(waves) > 0 {
		w.printf("# The source does not show where these ran. Those that are hardest to place go first.")
	}
	for i, wave := range waves {
		var objects []runtime.Object
		for _, workload := range wave {
			objects = append(objects, workload.object())
		}
		w.steps(numbered("unplaced", i, len(waves)), settles, objects, "")
	}
}

// grow writes the steps that the factor asks for.
func (w *writer) grow() {
	var documents []string
	for _, workload := range w.workloads {
		if workload.beside > 0 {
			// The small number keeps 1.1 times 10 from being rounded up to 12.
			replicas := fmt.Sprintf("\n  replicas: ${{ int(math.ceil(%d.0 * params.factor - 1e-9)) - %[1]d }}\n", workload.beside)
			documents = append(documents, strings.Replace(w.document(workload.object()), "\n  replicas: 0\n", replicas, 1))
		}
	}
	scales := len(documents) == 0 || slices.ContainsFunc(w.workloads, func(workload *workload) bool { return workload.scales })
	parts := slices.Collect(slices.Chunk(documents, maxFileObjects))
	if len(parts) > 0 {
		w.printf("# Jobs, bare pods and operators' pods with disks have no replicas to multiply, so more like them are added.")
	}
	for i, part := range parts {
		name := numbered("added", i, len(parts))
		file := w.file(name, part)
		if !scales && i == len(parts)-1 {
			name = "scale"
		}
		w.printf(`- {name: %s, when: "${{ params.factor > 1.0 }}", apply: {file: %s}}`, name, file)
	}
	if scales {
		w.printf(`- name: scale
  when: ${{ params.factor != 1.0 }}
  scale:
    labels: {%s: "true"}
    factor: ${{ params.factor }}`, scaleLabel)
	}
}

func numbered(name string, i, all int) string {
	if all == 1 {
		return name
	}
	return fmt.Sprintf("%s-%d", name, i+1)
}

// steps writes as many as some objects need, after a comment if there is one, and names them.
func (w *writer) steps(name, form string, objects []runtime.Object, comment string) (steps []string) {
	parts := slices.Collect(slices.Chunk(objects, maxFileObjects))
	if len(parts) > 0 && comment != "" {
		w.printf("# %s", comment)
	}
	for i, part := range parts {
		var documents []string
		for _, object := range part {
			documents = append(documents, w.document(object))
		}
		steps = append(steps, numbered(name, i, len(parts)))
		w.printf("- {name: %s, %s: {file: %s}}", steps[i], form, w.file(steps[i], documents))
	}
	return steps
}

// sourceKeys and shortKeys are those of the verb match.
type (
	sourceKeys struct {
		PodsRunning int               `yaml:"podsRunning"`
		PodsPending int               `yaml:"podsPending"`
		Requests    map[string]string `yaml:"requests,flow,omitempty"`
	}
	shortKeys struct {
		Workload    string `yaml:"workload"`
		PodsRunning int    `yaml:"podsRunning"`
		PodsPending int    `yaml:"podsPending"`
	}
)

// totals are those of the source's pods, and of the ones that its controllers were about to make.
func (t *translation) totals() *sourceKeys {
	totals, sized := &sourceKeys{}, true
	var requests corev1.ResourceList
	for _, w := range t.workloads {
		placed := only(w.pods, isPlaced)
		for _, p := range placed {
			requests = plus(requests, p.requests, 1)
		}
		if coming := w.running - len(placed); coming > 0 {
			requests = plus(requests, requestsOf(&w.template.Spec), coming)
			sized = sized && !t.hasLimits[w.namespace] && w.template.Spec.RuntimeClassName == nil // admission may add to them
		}
		totals.PodsRunning, totals.PodsPending = totals.PodsRunning+w.running, totals.PodsPending+w.pending
	}
	maps.DeleteFunc(requests, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return !sized || name == corev1.ResourcePods || t.limitedVolumes[name]
	})
	totals.Requests = amounts(requests)
	return totals
}

func (w *writer) match() {
	keys := struct {
		Source *sourceKeys  `yaml:"source,omitempty"`
		Short  []shortKeys  `yaml:"short,omitempty"`
		Unlike []unlikeKeys `yaml:"unlike,omitempty"`
	}{Unlike: w.differences()}
	// The daemons of nodes that are yet to be added cannot be counted.
	if len(w.nodes) > 0 {
		keys.Source = w.totals()
	}
	for _, workload := range w.workloads {
		if workload.short {
			keys.Short = append(keys.Short, shortKeys{workload.title(), workload.running, workload.pending})
		}
	}
	w.printf("# Every workload must be whole or, if it is listed as short, exactly so.")
	if len(keys.Unlike) > 0 {
		w.printf("# An answer that an entry of unlike bears on is not shown. Delete one that you know to be harmless.")
	}
	w.printf("- name: copy\n  match:")
	w.encode("    ", keys)
}

// file returns its name.
func (w *writer) file(name string, documents []string) string {
	w.files[name+".yaml"] = []byte(strings.Join(documents, "---\n"))
	return name + ".yaml"
}

func (w *writer) document(object runtime.Object) string {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		w.err = errors.Join(w.err, err)
		return ""
	}
	fields["apiVersion"], fields["kind"] = kindOf(object).ToAPIVersionAndKind()
	delete(fields, "status")
	if node, isNode := object.(*corev1.Node); isNode {
		fields["status"] = map[string]any{"allocatable": amounts(node.Status.Allocatable)}
	}
	dropEmpty(fields)
	text, err := yaml.Marshal(fields)
	w.err = errors.Join(w.err, err)
	return string(literal(text))
}

func kindOf(object runtime.Object) schema.GroupVersionKind {
	known, _, err := scheme.Scheme.ObjectKinds(object)
	if err != nil {
		panic(err) // a copy has only Kubernetes' own kinds
	}
	return known[0]
}

// dropEmpty removes what Go's types write when nothing is set. An empty selector means something, and stays.
func dropEmpty(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropEmpty(item)
		}
	case map[string]any:
		for name, field := range value {
			dropEmpty(field)
			inner, isMapping := field.(map[string]any)
			if field == nil || isMapping && len(inner) == 0 && slices.Contains([]string{"metadata", "status", "resources", "strategy", "updateStrategy", "affinity"}, name) {
				delete(value, name)
			}
		}
	}
}
