package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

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
