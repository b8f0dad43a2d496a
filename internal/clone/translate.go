package clone

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// The labels that only a copy has.
const (
	labelPrefix = "clone.scalesim/"
	// scaleLabel marks the workloads that the factor applies to.
	scaleLabel = labelPrefix + "scale"
	// workloadLabel tells the pods of a namespace's controllers apart.
	workloadLabel = labelPrefix + "workload"
)

// ScenarioFile is the name of a copy's scenario.
const ScenarioFile = "scenario.yaml"

// Copy is a scenario, its files and an account of them.
type Copy struct {
	// Files is keyed by name.
	Files map[string][]byte
	// Copied and LeftOut count objects, such as "3 Deployments".
	Copied, LeftOut []string
	// Notes say, one sentence each, where the copy is not like the source.
	Notes []string
	// Zones counts those of the nodes.
	Zones int
}

// translation is a copy in the making.
type translation struct {
	*Source
	workloads []*workload
	// names holds those of the workloads that the source lacks, and ids the values of workloadLabel.
	names, ids nameSet
	// selected has the keys of the labels by which anything picks pods.
	selected map[string]bool
	// setup holds the objects that must exist before the workloads.
	setup      []runtime.Object
	priorities map[string]int32
	// hasQuota and hasLimits are keyed by namespace.
	hasQuota, hasLimits map[string]bool
	limitedVolumes      map[corev1.ResourceName]bool
	// unlike holds the workloads that each difference is about.
	unlike map[difference][]*workload
	// notes holds what each note is about.
	notes map[string]map[string]bool
	files map[string][]byte
}

// Translate makes a scenario of a source, which it leaves as it is. The same source gives the same files.
func Translate(source *Source) (*Copy, error) {
	t := &translation{
		Source: source, names: nameSet{}, ids: nameSet{}, hasQuota: map[string]bool{}, hasLimits: map[string]bool{},
		unlike: map[difference][]*workload{}, notes: map[string]map[string]bool{}, files: map[string][]byte{},
	}
	for name := range source.limitRanges {
		t.hasLimits[name.namespace] = true
	}
	for name := range source.quotas {
		t.hasQuota[name.namespace] = true
	}
	t.accountForPods()
	if len(t.workloads)+len(t.nodes) == 0 {
		if len(source.forbidden) > 0 {
			return nil, fmt.Errorf("there is nothing to clone: you may not list %s in all namespaces", strings.Join(source.forbidden, ", "))
		}
		return nil, errors.New("there is nothing to clone: no Node, workload or running pod was found")
	}
	t.planGrowth()
	t.supply()
	t.countVolumes()
	nodes := t.copyNodes()
	t.doubtTheWhole()
	t.noteGaps()
	made := &Copy{Files: t.files, Copied: t.copied(), LeftOut: tally(source.leftOut), Notes: t.sentences(), Zones: t.zones()}
	return made, t.writeScenario(nodes, made.Notes)
}

func (t *translation) copied() []string {
	counts := map[string]int{"ResourceQuota": len(t.quotas), "LimitRange": len(t.limitRanges)}
	for _, w := range t.workloads {
		if w.beside == 0 {
			counts[w.kind]++
		}
	}
	for _, object := range t.setup {
		counts[kindOf(object).Kind]++
	}
	return append([]string{text.Plural(len(t.nodes), "node")}, tally(counts)...)
}

func tally(counts map[string]int) (items []string) {
	for _, noun := range slices.Sorted(maps.Keys(counts)) {
		switch n, noun := counts[noun], printable(noun); {
		case n == 0:
		case n == 1 || noun == "Endpoints":
			items = append(items, text.Number(n)+" "+noun)
		case strings.HasSuffix(noun, "s"):
			items = append(items, text.Number(n)+" "+noun+"es")
		case strings.HasSuffix(noun, "cy"):
			items = append(items, text.Number(n)+" "+strings.TrimSuffix(noun, "y")+"ies")
		default:
			items = append(items, text.Plural(n, noun))
		}
	}
	return items
}

// nameSet hands out each name once in a namespace.
type nameSet map[key]bool

func (taken nameSet) unique(namespace, base string) string {
	name := base
	for i := 2; taken[key{namespace, name}]; i++ {
		name = fmt.Sprintf("%s-%d", base, i)
	}
	taken[key{namespace, name}] = true
	return name
}

var notInDNSLabel = regexp.MustCompile(`[^a-z0-9]+`)

// dnsLabel makes a name of any text, with room for a suffix.
func dnsLabel(text string) string {
	name := notInDNSLabel.ReplaceAllString(strings.ToLower(text), "-")
	return cmp.Or(strings.Trim(name[:min(len(name), 45)], "-"), "unnamed")
}

func inTheWay(path string) error {
	return outcome.BadInput("%s already exists, and clone overwrites nothing: move it away, or choose another --out", path)
}

// CheckFolder refuses, before any reading, a folder that Write is certain to refuse.
func CheckFolder(dir string) error {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return outcome.BadInput("--out %s is a file, and must be a folder", dir)
	}
	path := filepath.Join(dir, ScenarioFile)
	if _, err := os.Lstat(path); err == nil {
		return inTheWay(path)
	}
	return nil
}

// Write puts all the files into a folder, or none. It never replaces one, not even an earlier copy's, which may have been edited.
func (c *Copy) Write(dir string) (err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var written []string
	defer func() {
		if err != nil {
			for _, path := range written {
				_ = os.Remove(path) // the first failure is the one to report
			}
		}
	}()
	for _, name := range slices.Sorted(maps.Keys(c.Files)) {
		path := filepath.Join(dir, name)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, fs.ErrExist) {
			return inTheWay(path)
		}
		if err != nil {
			return err
		}
		written = append(written, path)
		_, err = file.Write(c.Files[name])
		if err := errors.Join(err, file.Close()); err != nil {
			return fmt.Errorf("write %s: %w", path, err)
		}
	}
	return nil
}
