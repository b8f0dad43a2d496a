package controlplane

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestFastGatesFollowTheEmulatedRelease(t *testing.T) {
	for release, want := range map[string][]string{
		"1.33": {"--config=scheduler.json", "--emulated-version=1.34", "--secure-port=0"},
		"1.35": {"--config=scheduler.json", "--emulated-version=1.35", "--feature-gates=OpportunisticBatching=false", "--secure-port=0"},
		"1.37": {"--config=scheduler.json", "--feature-gates=OpportunisticBatching=false", "--secure-port=0"},
	} {
		if got := (Settings{Profile: Fast, KubernetesVersion: release}).Args(Scheduler); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", release, got, want)
		}
	}
}

func TestAStoredFlagForAnOldReleaseMovesUp(t *testing.T) {
	settings := Settings{Flags: map[string]map[string]string{APIServer: {EmulationFlag: "kube=1.33"}}}
	if got := settings.Args(APIServer); !slices.Contains(got, "--emulated-version=1.34") {
		t.Errorf("the API server gets %q", got)
	}
}

func TestParseRelease(t *testing.T) {
	for text, want := range map[string]string{"1.34": "1.34", "v1.37": "1.37", "1.33": "", "1.38": "", "1.34.2": "", "latest": ""} {
		if got, err := ParseRelease(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q and %v, want %q", text, got, err, want)
		}
	}
}

func TestDetailsAreSkippedOnlyWhileAllowedAndUnwanted(t *testing.T) {
	c := &Cluster{Dir: t.TempDir()}
	t.Chdir(c.Dir)
	if err := os.Mkdir("run", 0o700); err != nil {
		t.Fatal(err)
	}
	expect := func(when string, fields, events bool) {
		t.Helper()
		if f, e := ManagedFields.Skipped(), NormalEvents.Skipped(); f != fields || e != events {
			t.Errorf("%s, managed fields are skipped: %t, and events: %t", when, f, e)
		}
	}
	expect("at first", false, false)
	stop, firstErr := c.AllowSkipping(t.Context())
	stopSecond, secondErr := c.AllowSkipping(t.Context())
	if err := errors.Join(firstErr, secondErr); err != nil {
		t.Fatal(err)
	}
	stopSecond()
	expect("while a command allows it", true, true)
	if err := NormalEvents.Want(c.Dir); err != nil {
		t.Fatal(err)
	}
	expect("once events are wanted", true, false)
	stop()
	expect("after the command", false, false)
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

func TestAUsersRateLimitIsNotUndone(t *testing.T) {
	for _, c := range []struct {
		config string
		flags  map[string]string
		want   string
	}{
		{"", nil, `"burst":100000,"kubeconfig":"pki/kube-scheduler.kubeconfig","qps":100000`},
		{`{"clientConnection": {"contentType": "application/json"}}`, nil, `"burst":100000,"contentType":"application/json","kubeconfig":"pki/kube-scheduler.kubeconfig","qps":100000`},
		{`{"clientConnection": {"qps": 5}}`, nil, `"kubeconfig":"pki/kube-scheduler.kubeconfig","qps":5`},
		{"", map[string]string{"kube-api-qps": "2.5", "kube-api-burst": "7"}, `"burst":7,"kubeconfig":"pki/kube-scheduler.kubeconfig","qps":2.5`},
	} {
		config, err := Settings{Profile: Fast, Scheduler: []byte(c.config), Flags: map[string]map[string]string{Scheduler: c.flags}}.SchedulerConfig()
		if got := strings.Join(strings.Fields(string(config)), ""); err != nil || !strings.Contains(got, `"clientConnection":{`+c.want+"}") {
			t.Errorf("%s and %v gave %s and %v", c.config, c.flags, got, err)
		}
	}
	settings := Settings{Flags: map[string]map[string]string{ControllerManager: {"kube-api-qps": "5"}}}
	if args := strings.Join(settings.Args(ControllerManager), " "); !strings.Contains(args, "--kube-api-qps=5 ") || strings.Contains(args, "burst") {
		t.Errorf("the controller manager gets %s", args)
	}
	if got := settings.Describe()["clientRateLimits"]; got == "lifted" {
		t.Error("the result says that the limits were lifted")
	}
}

func TestLeasesKeepUpWithTheGracePeriodsFlag(t *testing.T) {
	if got := (Settings{Flags: map[string]map[string]string{ControllerManager: {"node-monitor-grace-period": "40s"}}}).LeaseSeconds(); got != 40 {
		t.Errorf("a lease lasts %d seconds", got)
	}
}

func TestOnlyPathsAreResolved(t *testing.T) {
	for _, c := range [][3]string{
		{"audit-policy-file", "../policy.yaml", "/home/me/policy.yaml"},
		{"encryption-provider-config", "/etc/keys", "/etc/keys"},
		{"pv-recycler-pod-template-filepath-nfs", "pod.yaml", "/home/me/tests/pod.yaml"},
		{"audit-log-path", "audit.log", "/home/me/tests/audit.log"},
		{"audit-log-path", "-", "-"},
		{"audit-log-format", "json", "json"},
		{"encryption-provider-config-automatic-reload", "true", "true"},
	} {
		settings := Settings{Flags: map[string]map[string]string{APIServer: {c[0]: c[1]}}}.RelativeTo("/home/me/tests")
		if got := settings.Args(APIServer); !slices.Contains(got, "--"+c[0]+"="+c[2]) || (settings.Dir == "") != (c[1] == c[2]) {
			t.Errorf("%s=%s gave %q, relative to %q", c[0], c[1], got, settings.Dir)
		}
	}
}

func TestBatchingIsLeftOnForAUsersScheduler(t *testing.T) {
	for _, component := range []string{APIServer, Scheduler} {
		for _, profile := range []string{Fast, Turbo} {
			if args := strings.Join(Settings{Profile: profile, Scheduler: []byte("{}")}.Args(component), " "); strings.Contains(args, "OpportunisticBatching") {
				t.Errorf("in %s, %s gets %s", profile, component, args)
			}
		}
	}
}
