package controlplane

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
)

func TestAStartThatTimesOutQuotesTheComponentsLog(t *testing.T) {
	c := Home{}.newCluster(t.TempDir(), Record{})
	const cause = "no serializers registered for nonsense"
	log := proc.LogPath(c.Dir, Scheduler)
	if err := errors.Join(c.writeCredentials(), os.MkdirAll(filepath.Dir(log), 0o700), os.WriteFile(log, []byte(cause+"\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	// The scheduler never says that it is ready, so no request is sent.
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	if err := c.AwaitControllers(late); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "logs/kube-scheduler.log, ends:\n  "+cause) {
		t.Errorf("after the deadline: %v", err)
	}
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	if err := c.AwaitControllers(interrupted); !errors.Is(err, context.Canceled) || strings.Contains(err.Error(), cause) {
		t.Errorf("after an interrupt: %v", err)
	}
}

func TestOnlyAnIdleStartHasStalled(t *testing.T) {
	type spell struct {
		seconds   int
		cores     float64
		megabytes uint64 // of growth at each reading
		writes    bool
	}
	start := spell{seconds: 2, cores: 1.8}
	for name, c := range map[string]struct {
		spells []spell
		want   bool
	}{
		"idle after its start":            {[]spell{start, {seconds: 16, cores: 0.05}}, true},
		"idle, but not for long":          {[]spell{start, {seconds: 12, cores: 0.05}}, false},
		"never at work":                   {[]spell{{seconds: 16}}, true},
		"at work on a very busy machine":  {[]spell{{seconds: 120, cores: 0.05}}, false},
		"idle on a busy machine":          {[]spell{{seconds: 10, cores: 0.3}, {seconds: 16, cores: 0.03}}, true},
		"one thread of many cores":        {[]spell{{seconds: 2, cores: 24}, {seconds: 60, cores: 1}}, false},
		"reading from a slow disk":        {[]spell{start, {seconds: 60, cores: 0.05, megabytes: 5}}, false},
		"writing to a slow disk":          {[]spell{start, {seconds: 60, cores: 0.05, writes: true}}, false},
		"backing off after a long load":   {[]spell{{seconds: 60, cores: 2}, {seconds: 40, cores: 0.05}}, false},
		"idle for as long as it had work": {[]spell{{seconds: 60, cores: 2}, {seconds: 61, cores: 0.05}}, true},
	} {
		now, ever := activity{at: time.Unix(0, 0)}, false
		readings := []activity{now}
		for _, s := range c.spells {
			for range time.Duration(s.seconds) * time.Second / readingPause {
				now.at = now.at.Add(readingPause)
				now.CPUSeconds += s.cores * readingPause.Seconds()
				now.ResidentBytes += s.megabytes << 20
				if s.writes {
					now.stored = now.at
				}
				readings = append(readings, now)
				ever = ever || stalled(readings)
			}
		}
		if ever != c.want {
			t.Errorf("%s: stalled is %t", name, ever)
		}
	}
}

func TestSuspectsAreNarrowedByTheFailure(t *testing.T) {
	settings := Settings{Scheduler: []byte("{}"), Flags: map[string]map[string]string{
		APIServer:         {"watch-cache": "false"},
		ControllerManager: {"kube-api-content-type": "nonsense", "concurrent-job-syncs": "10"},
	}}
	const manager = "cluster.flags.kube-controller-manager."
	for failure, want := range map[string]string{
		"kube-controller-manager did not become ready: no serializer for nonsense": manager + "kube-api-content-type",
		"kube-controller-manager exited: bad --concurrent-job-syncs":               manager + "concurrent-job-syncs",
		"kube-controller-manager exited: 10 is false":                              manager + "concurrent-job-syncs " + manager + "kube-api-content-type",
		"kube-scheduler exited": "cluster.scheduler",
		"the canary failed":     "cluster.flags.kube-apiserver.watch-cache " + manager + "concurrent-job-syncs " + manager + "kube-api-content-type cluster.scheduler",
	} {
		if got := strings.Join(settings.Suspects(failure), " "); got != want {
			t.Errorf("%s: got %s, want %s", failure, got, want)
		}
	}
	if got := (Settings{Profile: Turbo, Events: true}).Suspects("etcd exited"); got != nil {
		t.Errorf("with no settings of a scenario's: %v", got)
	}
}
