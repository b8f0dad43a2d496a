package manifests

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kwok/pkg/utils/gotpl"
)

func TestAddressesFollowResourceVersions(t *testing.T) {
	const args = ` .spec.nodeName ( or .spec.hostNetwork false ) ( or .metadata.uid "" ) $.metadata.name "" `
	template := UniqueAddresses(`{{ PodIPWith` + args + `| Quote }} {{ range PodIPsWith` + args + `-}} {{ Quote . }}{{ end }}`)
	if again := UniqueAddresses(template); again != template {
		t.Errorf("rewritten twice: %s", again)
	}
	for _, test := range []struct {
		kwok, version string
		hostNetwork   bool
		want          string
	}{
		{"v0.8.0", "1", false, "248.0.0.1"},
		{"v0.8.0", "66051", false, "248.1.2.3"},
		{"v0.8.0", "117440511", false, "254.255.255.255"},
		{"v0.8.0", "117440512000000001", false, "248.0.0.1"},
		{"v0.8.0", "1", true, "KWOK's"},
		{"v0.8.0" + LocalVersion, "1", false, "KWOK's"},
	} {
		got, err := gotpl.NewRenderer(gotpl.FuncMap{
			"Version":    func() string { return test.kwok },
			"PodIPWith":  func(string, bool, string, string, string) string { return "KWOK's" },
			"PodIPsWith": func(string, bool, string, string, string) []string { return []string{"KWOK's"} },
		}).ToText(template, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "a", ResourceVersion: test.version}, Spec: corev1.PodSpec{NodeName: "n", HostNetwork: test.hostNetwork},
		})
		if err != nil || strings.Count(string(got), `"`+test.want+`"`) != 2 {
			t.Errorf("%+v: got %s, %v", test, got, err)
		}
	}
}

func FuzzUniqueAddresses(f *testing.F) {
	f.Add(`{{ PodIPWith .a (b) $c "" true | Quote }}`)
	f.Fuzz(func(t *testing.T, template string) {
		if once := UniqueAddresses(template); UniqueAddresses(once) != once {
			t.Errorf("rewritten twice: %s", once)
		}
	})
}
