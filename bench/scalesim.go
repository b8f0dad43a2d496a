package main

import (
	"context"
	"os/exec"
	"path/filepath"
	"strconv"
)

// scalesim is the contender under test, in one profile.
type scalesim struct {
	binary, profile string
	baseline        bool
}

const baselineName = "baseline fast"

func (s scalesim) name() string {
	if s.baseline {
		return baselineName
	}
	return "scalesim " + s.profile
}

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
