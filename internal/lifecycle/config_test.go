package lifecycle

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/snapshot"
	"github.com/scalesim/scalesim/internal/plan"
)

func TestChoosePools(t *testing.T) {
	type pools = []plan.Pool
	a, b := plan.Pool{Name: "a", Count: 2}, plan.Pool{Name: "b", Count: 3}
	labelled := plan.Pool{Name: "a", Count: 4, Labels: map[string]string{"k": "v"}}
	for _, test := range []struct {
		earlier, configured pools
		nodes               *int
		want                string
	}{
		{nil, nil, nil, "[node=10]"},
		{nil, nil, new(0), "[node=0]"},
		{pools{a, b}, nil, nil, "[a=2 b=3]"},
		{pools{}, nil, nil, "[]"},
		{pools{a}, nil, new(7), "[a=7]"},
		{pools{a, b}, nil, new(7), "which of its pools"},
		{pools{a, b}, pools{}, nil, "[]"},
		{pools{a, b}, pools{{Name: "b", Count: 9}}, nil, "[b=9]"},
		{pools{a}, pools{labelled}, nil, "only the count can change"},
		{pools{{Name: "a"}}, pools{labelled}, nil, "[a=4]"},
	} {
		chosen, err := choosePools(test.earlier, test.configured, test.nodes)
		var counts []string
		for _, pool := range chosen {
			counts = append(counts, fmt.Sprint(pool.Name, "=", pool.Count))
		}
		got := fmt.Sprint(counts)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestASnapshotIsTrustedNoMoreThanAScenario(t *testing.T) {
	flag := func(name, value string) func(*snapshot.Manifest) {
		return func(m *snapshot.Manifest) {
			m.Settings.Flags = map[string]map[string]string{controlplane.APIServer: {name: value}}
		}
	}
	for want, edit := range map[string]func(*snapshot.Manifest){
		"<nil>":             flag("audit-log-path", "${{ text }}"),
		"loopback only":     flag("bind-address", "0.0.0.0"),
		"cannot be changed": flag("anonymous-auth", "true"),
		"extender's urlPrefix": func(m *snapshot.Manifest) {
			m.Settings.Scheduler = []byte(`{"extenders": [{"urlPrefix": "http://example.com"}]}`)
		},
		"does not know":    func(m *snapshot.Manifest) { m.Settings.Profile = "warp" },
		"upgrade scalesim": func(m *snapshot.Manifest) { m.Kubernetes = "1.999" },
		"impossible count": func(m *snapshot.Manifest) { m.Nodes = new(-1) },
	} {
		manifest := snapshot.Manifest{Owner: "a", Kubernetes: "1.20", Settings: controlplane.Settings{Profile: controlplane.Fast}}
		edit(&manifest)
		var file bytes.Buffer
		if err := snapshot.Write(&file, manifest, io.NewSectionReader(strings.NewReader("data"), 0, 4)); err != nil {
			t.Fatal(err)
		}
		if _, err := OpenSnapshot("file", &file); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
