package installer

import (
	"encoding/json"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/names"
)

func TestEveryNodeHasExactlyOneController(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shards := func() []int { return make([]int, rapid.IntRange(1, MaxShards).Draw(t, "shards")) }
		common, a, b := &controllerSet{Blocks: shards()}, &controllerSet{Host: "a", Blocks: shards()}, &controllerSet{Host: "b", Blocks: shards()}
		index := rapid.IntRange(0, MaxNodes).Draw(t, "index")
		for _, node := range []labels.Set{
			{},
			{names.Shard: "999"},
			(&Installation{Shards: len(common.Blocks)}).NodeLabels(index),
			(&Installation{Shards: len(a.Blocks), owner: "a", private: true}).NodeLabels(index),
		} {
			managers := 0
			for _, config := range slices.Concat(common.configs("", false), a.configs("", true), b.configs("", true)) {
				if must(labels.Parse(config.LabelSelector)).Matches(node) {
					managers++
				}
			}
			if managers != 1 {
				t.Fatalf("a node labelled %v has %d controllers", node, managers)
			}
		}
	})
}

func TestAddressRangesAreApart(t *testing.T) {
	last := netip.MustParseAddr("240.0.0.0")
	for slot := range slots {
		if first := netip.MustParseAddr(nodeIP(slot, 0)); !last.Less(first) {
			t.Errorf("slot %d starts at %s, not after %s", slot, first, last)
		}
		last = netip.MustParseAddr(nodeIP(slot, MaxNodes+MaxShards-1))
	}
	previous := netip.PrefixFrom(last, 32)
	for block := range blocks {
		prefix := netip.MustParsePrefix(podCIDR(block))
		if prefix.Overlaps(previous) || !previous.Addr().Less(prefix.Addr()) || prefix.Contains(netip.MustParseAddr("255.255.255.255")) {
			t.Errorf("block %d is %s, after %s", block, prefix, previous)
		}
		previous = prefix
	}
}

func TestRetiredBlocksAreUsedLast(t *testing.T) {
	if got := must(allocateBlocks(2, []int{0}, []int{1})); !slices.Equal(got, []int{2, 3}) {
		t.Errorf("got %v", got)
	}
	if got := must(allocateBlocks(blocks-2, []int{0}, []int{2, 1})); got[len(got)-1] != 2 {
		t.Errorf("ended with %d, want the oldest retired block", got[len(got)-1])
	}
	_, err := allocateBlocks(blocks, []int{0}, nil)
	wantError(t, err, "no pod address range is free")
}

func TestControllersGrowInStepsAndNeverShrink(t *testing.T) {
	for _, test := range []struct{ installed, nodes, shards, want int }{
		{0, 10, 1, 5000}, {0, 5001, 1, 10000}, {0, 100000, 4, 40000}, {20000, 10, 1, 20000},
	} {
		in := &install{options: Options{Nodes: test.nodes, Shards: test.shards}, record: &record{}}
		if got := in.wanted(Local, &controllerSet{Nodes: test.installed}).Nodes; got != test.want {
			t.Errorf("%+v: sized for %d", test, got)
		}
	}
}

func TestLeaseWorkersAreSizedInBothManifests(t *testing.T) {
	for _, b := range []*bundle{must(loadBundle(nil, nil)), must(loadBundle(upstream("kwok"), nil))} {
		at := slices.IndexFunc(b.companions, func(o *unstructured.Unstructured) bool { return o.GetKind() == "ConfigMap" })
		text, _, _ := unstructured.NestedString(sized(b.companions[at], 20000).Object, "data", "kwok.yaml")
		if !strings.Contains(text, "nodeLeaseParallelism: 200\n") || !strings.Contains(text, "enablePodsOnNodeSyncStreamWatch: false") {
			t.Error(text)
		}
	}
}

func TestStoredFormatsStayReadable(t *testing.T) {
	sample := strings.TrimSpace(string(must(os.ReadFile("testdata/record-format-1.json"))))
	if again := string(must(json.Marshal(must(parseRecord(sample))))); again != sample {
		t.Errorf("the record came back as %s", again)
	}
	var lease coordinationv1.Lease
	check(yaml.Unmarshal(must(os.ReadFile("testdata/claim-format-1.yaml")), &lease))
	if c := must(parseClaim(&lease)); c.owner != "run-1" || c.slot != 3 || !c.transient || c.Private.Blocks[0] != 4 {
		t.Errorf("the claim came back as %+v", c)
	}
}

func FuzzParseRecord(f *testing.F) {
	f.Add(string(must(os.ReadFile("testdata/record-format-1.json"))))
	for _, seed := range []string{"", "null", `{"format":2}`, `{"shared":{"mode":"local","blocks":[]}}`, `{"shared":{"mode":"local","blocks":[999]}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := parseRecord(text)
		if err != nil || r.Shared == nil {
			return
		}
		for _, config := range r.Shared.configs(r.ServiceAccount, false) {
			if !netip.MustParsePrefix("240.0.0.0/4").Overlaps(netip.MustParsePrefix(config.PodCIDR)) {
				t.Errorf("pods would get %s", config.PodCIDR)
			}
		}
	})
}
