package undertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/pprof/profile"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
)

// cpuProfile is the one profile that covers a time, and not a moment.
const cpuProfile = "cpu"

var unsafeInFileName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

func (p *Process) profilePath(dir, label, kind string) string {
	return filepath.Join(dir, unsafeInFileName.ReplaceAllString(p.spec.Name+"-"+label+"-"+kind, "_")+".pprof")
}

func (p *Process) pprofURL(page string) string {
	return strings.TrimSuffix(p.launch.PprofURL, "/") + "/" + page
}

// SaveProfiles writes each of the scenario's pprof profiles but cpu into dir, as
// PROCESS-LABEL-PROFILE.pprof. A process that has exited has none.
func (p *Process) SaveProfiles(ctx context.Context, dir, label string) error {
	if p.launch.PprofURL == "" || p.exited() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	for _, kind := range p.spec.Profiles {
		if kind == cpuProfile {
			continue
		}
		data, err := p.get(ctx, p.pprofURL(kind))
		if err == nil {
			err = atomicfile.Write(p.profilePath(dir, label, kind), data)
		}
		if err != nil {
			return p.wrap(fmt.Errorf("save the %s profile: %w", kind, err))
		}
	}
	return nil
}

// CPUProfile is one or more stretches of a process's time. The zero value has none.
type CPUProfile struct{ merged *profile.Profile }

// Add joins another profile to this one.
func (c *CPUProfile) Add(other CPUProfile) error {
	if other.merged == nil {
		return nil
	}
	parts := []*profile.Profile{other.merged}
	if c.merged != nil {
		parts = append(parts, c.merged)
	}
	merged, err := profile.Merge(parts)
	if err == nil {
		c.merged = merged
	}
	return err
}

// SaveCPU adds to the file PROCESS-LABEL-cpu.pprof in dir, so that a step's iterations share one.
func (p *Process) SaveCPU(dir, label string, cpu CPUProfile) error {
	if cpu.merged == nil {
		return nil
	}
	path := p.profilePath(dir, label, cpuProfile)
	if data, err := os.ReadFile(path); err == nil {
		earlier, err := profile.ParseData(data)
		if err := errors.Join(err, cpu.Add(CPUProfile{earlier})); err != nil {
			return err
		}
	}
	var data bytes.Buffer
	if err := cpu.merged.Write(&data); err != nil {
		return err
	}
	return atomicfile.Write(path, data.Bytes())
}

// RecordCPU starts a CPU profile, if the scenario asks for one, as soon as the process
// listens. finish ends it, and must be called before the next one starts or the process stops.
//
// Go's handler wants the length beforehand. But it also stops when its client
// stops sending, and still answers. So the request is for a year, and finish half-closes it.
func (p *Process) RecordCPU(ctx context.Context) (finish func(context.Context) (CPUProfile, error)) {
	if p.launch.PprofURL == "" || !slices.Contains(p.spec.Profiles, cpuProfile) {
		return func(context.Context) (CPUProfile, error) { return CPUProfile{}, nil }
	}
	var sent *call
	var failure error
	ctx = context.WithoutCancel(ctx)
	send := func() {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		sent, failure = p.call(ctx, p.pprofURL("profile?seconds=31536000"), p.token)
	}
	send()
	trying, stopTrying := context.WithCancel(ctx)
	var retries sync.WaitGroup
	retries.Go(func() {
		for sent == nil && kube.Sleep(trying, 50*time.Millisecond) == nil {
			send()
		}
	})
	return func(ctx context.Context) (cpu CPUProfile, err error) {
		stopTrying()
		retries.Wait()
		if sent == nil {
			send()
		}
		err = failure
		if sent != nil {
			cpu.merged, err = sent.endProfile(ctx)
		}
		if err == nil || p.exited() {
			return cpu, nil
		}
		return cpu, p.wrap(fmt.Errorf("record the cpu profile: %w", err))
	}
}

func (c *call) endProfile(ctx context.Context) (*profile.Profile, error) {
	if conn, ok := c.conn.(interface{ CloseWrite() error }); ok {
		_ = conn.CloseWrite() // the answer tells more of a broken connection
	}
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	data, err := c.answer(ctx)
	if errors.Is(err, statusError(http.StatusInternalServerError)) {
		err = fmt.Errorf("%w: a Go program can record only one at a time", err)
	}
	if err != nil {
		return nil, err
	}
	return profile.ParseData(data)
}
