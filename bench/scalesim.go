package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// scalesim is the contender under test, in one profile.
type scalesim struct{ binary, profile string }

func (s scalesim) name() string { return "scalesim " + s.profile }

func (s scalesim) command(ctx context.Context, dir string, args ...string) *exec.Cmd {
	return command(ctx, environment("SCALESIM_HOME="+dir), s.binary, args...)
}

func (s scalesim) up(ctx context.Context, dir string, want size) (usage, error) {
	return drive(s.command(ctx, dir, "up",
		"--nodes", strconv.Itoa(want.Nodes), "--pods", strconv.Itoa(want.Pods), "--profile", s.profile))
}

func (s scalesim) components(dir string) []component {
	return readComponents(filepath.Join(dir, "clusters", "default"), "run")
}

func (s scalesim) kubeconfig(ctx context.Context, dir string) (string, error) {
	return output(s.command(ctx, dir, "kubeconfig"))
}

func (s scalesim) down(ctx context.Context, dir string) error {
	if len(s.components(dir)) == 0 {
		return nil
	}
	_, err := output(s.command(ctx, dir, "down"))
	return err
}

// timeScenario times the whole of "scalesim run", which counts only if it passes.
func timeScenario(ctx context.Context, s scalesim, opts options) (_ run, err error) {
	dir, err := os.MkdirTemp("", "scalesim-bench-")
	if err != nil {
		return run{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	ctx, cancel := context.WithTimeoutCause(ctx, opts.timeout, fmt.Errorf("not done within --timeout %s", opts.timeout))
	defer cancel()
	started := time.Now()
	_, err = output(s.command(ctx, dir, "run", opts.scenario, "--profile", s.profile, "--out", filepath.Join(dir, "results")))
	return run{Contender: s.name(), Seconds: time.Since(started).Seconds()}, explain(ctx, err)
}
