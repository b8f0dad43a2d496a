package controlplane

import (
	"errors"
	"os"
	"slices"
	"testing"
)

func TestFastGatesFollowTheEmulatedRelease(t *testing.T) {
	for release, want := range map[string][]string{
		"1.33": {"--config=scheduler.json", "--emulated-version=1.33", "--secure-port=0"},
		"1.35": {"--config=scheduler.json", "--emulated-version=1.35", "--feature-gates=OpportunisticBatching=false", "--secure-port=0"},
		"1.36": {"--config=scheduler.json", "--feature-gates=OpportunisticBatching=false", "--secure-port=0"},
	} {
		if got := (Settings{Profile: Fast, KubernetesVersion: release}).Args(Scheduler); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", release, got, want)
		}
	}
}

func TestParseRelease(t *testing.T) {
	for text, want := range map[string]string{"1.33": "1.33", "v1.36": "1.36", "1.32": "", "1.37": "", "1.34.2": "", "latest": ""} {
		if got, err := ParseRelease(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q and %v, want %q", text, got, err, want)
		}
	}
}

func TestFullScoringLastsUntilTheLastRunReleasesIt(t *testing.T) {
	c := &Cluster{Dir: t.TempDir(), Record: Record{Settings: Settings{Profile: Fast}}}
	t.Chdir(c.Dir)
	mkdirErr := os.Mkdir("run", 0o700)
	requested, watchErr := WatchFullScoring()
	if err := errors.Join(mkdirErr, watchErr); err != nil {
		t.Fatal(err)
	}
	seen := []bool{requested()}
	first, firstErr := c.RequestFullScoring()
	second, secondErr := c.RequestFullScoring()
	if err := errors.Join(firstErr, secondErr); err != nil {
		t.Fatal(err)
	}
	for _, release := range []func(){first, second} {
		seen = append(seen, requested())
		release()
	}
	if got := append(seen, requested()); !slices.Equal(got, []bool{false, true, true, false}) {
		t.Errorf("before, with two runs, with one and after: %v", got)
	}
}

func TestInOneProcessTheAPIServerSetsEveryGate(t *testing.T) {
	settings := Settings{Profile: Turbo, KubernetesVersion: "1.35", FeatureGates: map[string]bool{"ListFromCacheSnapshot": true}}
	if got, want := settings.Args(Scheduler), []string{"--config=scheduler.json", "--secure-port=0"}; !slices.Equal(got, want) {
		t.Errorf("the scheduler gets %q, want %q", got, want)
	}
	for _, want := range []string{
		"--emulated-version=1.35",
		"--feature-gates=DetectCacheInconsistency=false,ListFromCacheSnapshot=true,OpportunisticBatching=false,SizeBasedListCostEstimate=false",
	} {
		if got := settings.Args(APIServer); !slices.Contains(got, want) {
			t.Errorf("the API server lacks %s in %q", want, got)
		}
	}
}
