package clone

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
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

func (t *translation) writeScenario(notes []string) error {
	w := &writer{translation: t}
	w.printf("# A copy of a cluster, made by `scalesim clone`. It is an ordinary scenario: edit it as you like.")
	for _, note := range notes {
		w.printf("# - %s", note)
	}
	w.printf(`apiVersion: scalesim/v1
kind: Scenario
metadata: {name: clone}
params:
  # Multiplies the replicas of the workloads that have the label %s.
  factor: 1.0
  # A node label, such as %s, of which one domain fails.
  lose: ""`, scaleLabel, corev1.LabelTopologyZone)
	if zones := t.zones(); len(zones) > 1 {
		w.printf("  # Its value there. By default the zone that had most pods; for another label, one is drawn.")
		w.printf(`  domain: "${{ params.lose == '%s' ? '%s' : '' }}"`, corev1.LabelTopologyZone, zones[0])
	} else {
		w.printf("  # Its value there. By default one is drawn.\n  domain: \"\"")
	}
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
	w.encode("", map[string][]*pool{"nodes": t.pools})
	w.printf("steps:")
	w.bringUp()
	w.match()
	w.printf(`- name: scale
  when: ${{ params.factor != 1.0 }}
  scale:
    labels: {%s: "true"}
    factor: ${{ params.factor }}
- name: lose
  when: ${{ params.lose != '' || params.domain != '' }}
  failNodes:
    domain: ${{ params.lose }}
    labels: "${{ params.domain == '' || params.lose == '' ? {} : {params.lose: params.domain} }}"`, scaleLabel)
	if len(t.workloads) == 0 {
		w.printf("  # Without workloads a loss shows nothing, and a limit then fails.\n  limits: {recovery: 10m}")
	}
	t.files[ScenarioFile] = w.text.Bytes()
	return w.err
}

// bringUp writes the steps that make the copy.
func (w *writer) bringUp() {
	var daemons, late []runtime.Object
	var early []*workload
	for _, workload := range w.workloads {
		switch {
		case workload.kind == daemonSetKind:
			daemons = append(daemons, workload.object(0))
			continue
		case workload.short:
			late = append(late, workload.object(workload.replicas))
		}
		if workload.first > 0 || !workload.short {
			early = append(early, workload)
		}
	}
	w.applyAll("setup", w.setup)
	w.cordon(cordonedEmpty)
	if len(daemons) > 0 {
		w.place("daemons", daemons)
	}
	waves := w.waves(early)
	if len(waves) > 1 {
		w.printf("# Pods get their places in turn: those that are hardest to place first.")
	}
	for i, wave := range waves {
		var objects []runtime.Object
		for _, workload := range wave {
			objects = append(objects, workload.object(workload.first))
		}
		w.place(numbered("workloads", i, len(waves)), objects)
	}
	w.cordon(cordonedOccupied)
	w.applyAll("limit-ranges", w.lateRanges)
	if quotas := appendCopies(nil, w.quotas); len(quotas) > 0 {
		w.printf("# A quota does not remove the pods that are there before it.")
		w.printf("- {name: quotas, apply: {file: %s}}", w.file("quotas", quotas))
		w.printf("- {name: quotas-in-force, wait: {target: quotas, condition: has(self.status) && has(self.status.hard)}}")
	}
	if len(late) > 0 {
		w.printf("# The workloads that lacked pods now get all their replicas.")
		w.place("pending", late)
	}
}

func numbered(name string, i, all int) string {
	if all == 1 {
		return name
	}
	return fmt.Sprintf("%s-%d", name, i+1)
}

func (w *writer) applyAll(name string, objects []runtime.Object) {
	parts := slices.Collect(slices.Chunk(objects, maxFileObjects))
	for i, part := range parts {
		step := numbered(name, i, len(parts))
		w.printf("- {name: %s, apply: {file: %s}}", step, w.file(step, part))
	}
}

// place leaves the verdict to the match, which can then say how far the whole copy differs.
func (w *writer) place(name string, objects []runtime.Object) {
	w.printf("- {name: %s, wait: settled, apply: {file: %s}}", name, w.file(name, objects))
}

func (w *writer) cordon(which string) {
	if slices.ContainsFunc(w.pools, func(p *pool) bool { return p.Labels[cordonLabel] == which }) {
		w.printf("- {name: cordon-%s, cordon: {labels: {%s: %[1]s}}}", which, cordonLabel)
	}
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

func (w *writer) match() {
	var keys struct {
		Source sourceKeys  `yaml:"source"`
		Short  []shortKeys `yaml:"short,omitempty"`
	}
	var requests corev1.ResourceList
	for _, p := range w.pods {
		if isPending(p) {
			keys.Source.PodsPending++
		} else {
			keys.Source.PodsRunning, requests = keys.Source.PodsRunning+1, plus(requests, p.requests, 1)
		}
	}
	for _, workload := range w.workloads {
		if len(w.pods) == 0 {
			keys.Source.PodsRunning, requests = keys.Source.PodsRunning+workload.running, plus(requests, requestsOf(&workload.template.Spec), workload.running)
		}
		if workload.short {
			keys.Short = append(keys.Short, shortKeys{workload.kind + "/" + workload.String(), workload.running, workload.pending})
		}
	}
	delete(requests, corev1.ResourcePods)
	keys.Source.Requests = amounts(requests)
	w.printf("# Every workload must be whole or, if it is listed as short, exactly so. The totals are only reported.")
	w.printf("- name: copy\n  match:")
	w.encode("    ", keys)
}

// file writes objects, and returns the file's name.
func (w *writer) file(name string, objects []runtime.Object) string {
	var documents []string
	for _, object := range objects {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			w.err = errors.Join(w.err, err)
			continue
		}
		fields["apiVersion"], fields["kind"] = kindOf(object).ToAPIVersionAndKind()
		delete(fields, "status")
		dropEmpty(fields)
		text, err := yaml.Marshal(fields)
		w.err, documents = errors.Join(w.err, err), append(documents, string(text))
	}
	name += ".yaml"
	w.files[name] = literal([]byte(strings.Join(documents, "---\n")))
	return name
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
