package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kwokconfig "sigs.k8s.io/kwok/pkg/apis/config/v1alpha1"
)

const peerName = "kwokctl"

// peer is kwokctl with stock binaries, followed by the client of client.go.
type peer struct{ bin, kubeVersion string }

func (peer) name() string { return peerName }

func (peer) stateDir(dir string) string { return filepath.Join(dir, "clusters", "kwok") }

func (p peer) components(dir string) []component { return readComponents(p.stateDir(dir), "pids") }

func (peer) kubeconfig(_ context.Context, dir string) (string, error) {
	return filepath.Join(dir, "kubeconfig"), nil
}

func (p peer) up(ctx context.Context, dir string, want size) (usage, error) {
	self, err := os.Executable()
	if err != nil {
		return usage{}, err
	}
	config, kubeconfig := filepath.Join(dir, "config.json"), filepath.Join(dir, "kubeconfig")
	if err := p.writeConfig(config); err != nil {
		return usage{}, err
	}
	env := environment("HOME="+dir, "KWOK_WORKDIR="+dir, "KUBECONFIG="+kubeconfig, "PATH="+p.bin)
	create, err := drive(command(ctx, env, filepath.Join(p.bin, "kwokctl"), "create", "cluster",
		"--runtime", "binary", "--disable-qps-limits", "--config", config, "--kubeconfig", kubeconfig))
	if err != nil {
		return usage{}, err
	}
	// kwokctl succeeds over a dead component, and the client would wait for ever.
	ctx, stop := supervise(ctx, p.components(dir))
	defer stop()
	client, err := drive(command(ctx, env, self, clientCommand, kubeconfig, strconv.Itoa(want.Nodes), strconv.Itoa(want.Pods)))
	// One runs after the other, so their peaks do not add up.
	return usage{
		CPUSeconds: create.CPUSeconds + client.CPUSeconds,
		PeakBytes:  max(create.PeakBytes, client.PeakBytes),
	}, explain(ctx, err)
}

// writeConfig holds every departure from kwokctl's defaults but the two flags.
func (p peer) writeConfig(path string) error {
	options := kwokconfig.KwokctlConfigurationOptions{
		// The default is every interface, with no credentials on etcd. This one
		// setting, which has no flag, covers all five components.
		BindAddress:                 "127.0.0.1",
		KubeVersion:                 p.kubeVersion,
		EtcdBinary:                  filepath.Join(p.bin, "etcd"),
		KubeApiserverBinary:         filepath.Join(p.bin, "kube-apiserver"),
		KubeControllerManagerBinary: filepath.Join(p.bin, "kube-controller-manager"),
		KubeSchedulerBinary:         filepath.Join(p.bin, "kube-scheduler"),
		KubectlBinary:               filepath.Join(p.bin, "kubectl"),
		KwokControllerBinary:        filepath.Join(p.bin, "kwok"),
	}
	// kwokctl's own search for free ports listens on every interface.
	if err := pickPorts(&options.EtcdPort, &options.EtcdPeerPort, &options.KubeApiserverPort,
		&options.KubeControllerManagerPort, &options.KubeSchedulerPort, &options.KwokControllerPort); err != nil {
		return err
	}
	data, err := json.Marshal(kwokconfig.KwokctlConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: kwokconfig.GroupVersion.String(), Kind: kwokconfig.KwokctlConfigurationKind},
		Options:  options,
	})
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// pickPorts holds each port until it has them all, so that they differ.
func pickPorts(ports ...*uint32) error {
	for _, port := range ports {
		listener, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer func() { _ = listener.Close() }()
		*port = uint32(listener.Addr().(*net.TCPAddr).Port)
	}
	return nil
}

// down does without "kwokctl delete cluster", which signals whatever now has a
// recorded id and does not wait for it to end.
func (p peer) down(ctx context.Context, dir string) error {
	// kwokctl starts each component through a link in the state directory.
	running := func(c component) bool {
		commandLine, err := (&process.Process{Pid: int32(c.pid)}).Cmdline()
		return err == nil && strings.HasPrefix(commandLine, p.stateDir(dir))
	}
	var failures []error
	for _, c := range p.components(dir) {
		for running(c) {
			_ = syscall.Kill(c.pid, syscall.SIGKILL) // judged by whether it goes
			if err := pause(ctx, 20*time.Millisecond); err != nil {
				failures = append(failures, fmt.Errorf("end %s (process %d): %w", c.name, c.pid, err))
				break
			}
		}
	}
	return errors.Join(failures...)
}
