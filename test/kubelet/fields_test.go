//go:build linux

package kubelet

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// differences are all that may differ from a kubelet's status. Each key is how
// docs/pods.md names the field, and each pattern matches the line of a difference.
var differences = map[string]*regexp.Regexp{
	"volumeMounts":              regexp.MustCompile(`Statuses\[[\w-]+\]\.volumeMounts\[.*, fake node ""$`),
	"resources":                 regexp.MustCompile(`^status\.resources\b.*, fake node ""$`),
	"allocatedResources":        regexp.MustCompile(`^status\.allocatedResources\b.*, fake node ""$`),
	"resources.requests.memory": regexp.MustCompile(`\]\.resources\.requests\.memory: kubelet "0", fake node ""$`),
	"state.waiting.message":     regexp.MustCompile(`\.state\.waiting\.message: (kubelet "back-off .*, fake node "back-off |kubelet "", fake node "MountVolume)`),
}

// madeUp matches the fields whose values differ between any two pods. Only their presence is compared.
var madeUp = regexp.MustCompile(`(Time|At|\.containerID|\.imageID|IP|\.ip)$`)

// used depends on which other pods have been admitted so far.
var used = regexp.MustCompile(`used: \d+`)

// fields flattens a status. Items of a list are known by their name or type.
func fields(t *testing.T, pod *corev1.Pod) map[string]string {
	status := pod.Status.DeepCopy()
	flat := map[string]string{}
	for i, c := range status.ContainerStatuses {
		flat["status.containerStatuses order"] += c.Name + " "
		// A kubelet goes on restarting such a container while the test looks. The courses compare the count.
		if c.State.Waiting != nil {
			status.ContainerStatuses[i].RestartCount = 0
		}
	}
	for i, c := range status.Conditions {
		// A kubelet words this anew once it has collected an ended pod's sandbox.
		if c.Type == corev1.PodReadyToStartContainers && status.Phase != corev1.PodPending {
			status.Conditions[i].Message = ""
		}
	}
	tree, err := runtime.DefaultUnstructuredConverter.ToUnstructured(status)
	check(t, err)
	flatten(flat, "status", tree)
	return flat
}

func flatten(flat map[string]string, path string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		if len(value) == 0 {
			flat[path] = "{}"
		}
		for key, child := range value {
			flatten(flat, path+"."+key, child)
		}
	case []any:
		for i, child := range value {
			id := any(i)
			for _, key := range []string{"name", "type"} {
				if item, _ := child.(map[string]any); item[key] != nil {
					id = item[key]
				}
			}
			flatten(flat, fmt.Sprintf("%s[%v]", path, id), child)
		}
	default:
		flat[path] = used.ReplaceAllString(fmt.Sprint(value), "used: some")
		if madeUp.MatchString(path) && flat[path] != "" {
			flat[path] = "set"
		}
	}
}

// compare returns the known differences between two statuses by name, and describes any other.
func compare(kubelet, fake map[string]string) (known []string, err error) {
	all := maps.Clone(kubelet)
	maps.Copy(all, fake)
	var unknown []string
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if kubelet[path] == fake[path] {
			continue
		}
		line, before := fmt.Sprintf("%s: kubelet %q, fake node %q", path, kubelet[path], fake[path]), len(known)
		for name, pattern := range differences {
			if pattern.MatchString(line) {
				known = append(known, name)
			}
		}
		if len(known) == before {
			unknown = append(unknown, line)
		}
	}
	if unknown != nil {
		return nil, fmt.Errorf("differences that the docs do not list:\n%s", strings.Join(unknown, "\n"))
	}
	return known, nil
}
