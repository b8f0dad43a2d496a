package verb

import (
	"strings"
	"testing"
)

func TestGeneratedNamesDependOnlyOnTheirPlace(t *testing.T) {
	object := func(metadata string) string { return "{apiVersion: v1, kind: ConfigMap, metadata: {" + metadata + "}}" }
	long := object("generateName: " + strings.Repeat("p", 60))
	plan, err := parseSteps("{name: load, apply: {count: 50, objects: [" + long + ", " + long + ", " + object("name: 'own-${{ index }}'") + "]}}")
	if err != nil {
		t.Fatal(err)
	}
	namesAt := func(step string, index int) (names [3]string) {
		objects, err := plan.Steps[0].Action.(*Apply).copyAt(step, index)
		if err != nil {
			t.Fatal(err)
		}
		for i, object := range objects {
			names[i] = object.GetName()
		}
		return names
	}
	taken := map[string]bool{}
	for _, step := range []string{"waves/0/load", "waves/1/load"} {
		for index := range 50 {
			names := namesAt(step, index)
			if again := namesAt(step, index); again != names {
				t.Errorf("copy %d is %v, and then %v", index, names, again)
			}
			for _, name := range names[:2] {
				// A StatefulSet's or a CronJob's name must leave room for a suffix in a label.
				if taken[name] || len(name) > 52 || !strings.HasPrefix(name, "ppp") {
					t.Errorf("%s is taken, too long or without its prefix", name)
				}
				taken[name] = true
			}
		}
	}
	if got := namesAt("load", 7)[2]; got != "own-7" {
		t.Errorf("an object's own name became %s", got)
	}
}
