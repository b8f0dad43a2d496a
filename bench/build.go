package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/apimachinery/pkg/util/version"
)

// peerBinaries are go.mod's tools. kubectl is among them because kwokctl polls
// the API server with it, and downloads one if it finds none.
var peerBinaries = []struct{ name, pkg string }{
	{"etcd", "go.etcd.io/etcd/server/v3"},
	{"kube-apiserver", "k8s.io/kubernetes/cmd/kube-apiserver"},
	{"kube-controller-manager", "k8s.io/kubernetes/cmd/kube-controller-manager"},
	{"kube-scheduler", "k8s.io/kubernetes/cmd/kube-scheduler"},
	{"kubectl", "k8s.io/kubernetes/cmd/kubectl"},
	{"kwok", "sigs.k8s.io/kwok/cmd/kwok"},
	{"kwokctl", "sigs.k8s.io/kwok/cmd/kwokctl"},
}

// buildContenders returns the contenders in the order of a round.
func buildContenders(ctx context.Context, opts options) ([]contender, error) {
	module, err := goCommand(ctx, ".", "list", "-m", "-f", "{{.Dir}}", "github.com/scalesim/scalesim/bench")
	if err != nil {
		return nil, fmt.Errorf("run this from bench/, as go run -C bench . does: %w", err)
	}
	bin := filepath.Join(module, "bin")

	var contenders []contender
	if opts.peer {
		kubeVersion, err := buildPeer(ctx, module, bin)
		if err != nil {
			return nil, err
		}
		contenders = append(contenders, peer{bin: bin, kubeVersion: kubeVersion})
	}
	if len(opts.profiles) == 0 {
		return contenders, nil
	}
	binary := filepath.Join(bin, "scalesim")
	if opts.scalesim == "" {
		progress("building scalesim")
		_, err = goCommand(ctx, filepath.Dir(module), "build", "-o", binary, "./cmd/scalesim")
	} else {
		binary, err = findBinary(opts.scalesim)
	}
	if err != nil {
		return nil, err
	}
	for _, profile := range opts.profiles {
		contenders = append(contenders, scalesim{binary: binary, profile: profile})
	}
	return contenders, nil
}

func findBinary(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return exec.LookPath(path)
}

func buildPeer(ctx context.Context, module, bin string) (kubeVersion string, err error) {
	kubeVersion, err = goCommand(ctx, module, "list", "-m", "-f", "{{.Version}}", "k8s.io/kubernetes")
	if err != nil {
		return "", err
	}
	parsed, err := version.ParseSemantic(kubeVersion)
	if err != nil {
		return "", err
	}
	// kwokctl picks flags by the version that a binary prints, v0.0.0 without these.
	ldflags := fmt.Sprintf("-ldflags=-X %[1]s.gitVersion=%[2]s -X %[1]s.gitMajor=%[3]d -X %[1]s.gitMinor=%[4]d",
		"k8s.io/component-base/version", kubeVersion, parsed.Major(), parsed.Minor())
	for _, binary := range peerBinaries {
		progress("building %s", binary.name)
		if _, err := goCommand(ctx, module, "build", ldflags, "-o", filepath.Join(bin, binary.name), binary.pkg); err != nil {
			return "", err
		}
	}
	return kubeVersion, nil
}

func goCommand(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := command(ctx, append(os.Environ(), "GOWORK=off"), "go", args...)
	cmd.Dir = dir
	return output(cmd)
}
