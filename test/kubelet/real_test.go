//go:build linux

package kubelet

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel/trace/noop"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	cri "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	critest "k8s.io/cri-api/pkg/apis/testing"
	remote "k8s.io/cri-client/pkg"
	"k8s.io/cri-client/pkg/fake"
	"k8s.io/klog/v2"
	cadvisortest "k8s.io/kubernetes/pkg/kubelet/cadvisor/testing"
	"k8s.io/kubernetes/pkg/kubelet/cm"
	probetest "k8s.io/kubernetes/pkg/kubelet/prober/testing"
	"k8s.io/kubernetes/pkg/kubemark"

	"github.com/scalesim/scalesim/internal/names"
)

// realNode is named by an address for documentation, which the kubelet then
// takes for its own. Any other name it would look up in DNS.
const realNode = "192.0.2.1"

// startKubelet runs Kubernetes' own kubelet on a runtime that runs nothing. It
// opens no port, and cannot be stopped before the process ends.
func startKubelet(t *testing.T, config *rest.Config) {
	klog.SetLogger(logr.Discard())
	flags, settings := kubemark.GetHollowKubeletConfig(&kubemark.HollowKubeletOptions{NodeName: realNode, MaxPods: 110})
	// The kubelet may still be writing, and whatever stays is in the temporary folder.
	t.Cleanup(func() { _ = os.RemoveAll(flags.RootDirectory) })
	settings.EnableServer, settings.Address, settings.ImageServiceEndpoint = false, "127.0.0.1", ""
	settings.MakeIPTablesUtilChains, settings.ResolverConfig = false, ""
	settings.RegistryPullQPS, settings.EvictionHard = 0, nil
	settings.SyncFrequency.Duration = time.Second

	endpoint := "unix://" + filepath.Join(flags.RootDirectory, "cri.sock")
	server := fake.NewFakeRemoteRuntime()
	check(t, server.Start(endpoint))
	service, err := remote.NewRemoteRuntimeServiceBuilder().WithEndpoint(endpoint).WithConnectionTimeout(time.Minute).
		WithTracerProvider(noop.NewTracerProvider()).WithUseStreaming(false).Build(t.Context())
	check(t, err)
	config = rest.CopyConfig(config)
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	check(t, err)

	hollow := kubemark.NewHollowKubelet(flags, settings, client, client, &cadvisortest.Fake{NodeName: realNode},
		server.ImageService, processes{service, server.RuntimeService}, cgroups{cm.NewStubContainerManager()})
	hollow.KubeletDeps.ProbeManager = noProbes{}
	go hollow.Run(context.Background())
}

// processes gives the fake runtime's containers the life of real ones. They die
// of SIGKILL when stopped, unless their pod stopsCleanly. One named "init" exits at
// once with code 0, and any other after its run time if its pod has an exit code.
type processes struct {
	cri.RuntimeService
	state *critest.FakeRuntimeService
}

func (p processes) edit(id string, edit func(*critest.FakeContainer)) {
	p.state.Lock()
	defer p.state.Unlock()
	if c := p.state.Containers[id]; c != nil {
		edit(c)
	}
}

func exit(c *critest.FakeContainer, code int) {
	if c.State == runtimeapi.ContainerState_CONTAINER_RUNNING {
		c.State, c.FinishedAt, c.ExitCode, c.Reason = runtimeapi.ContainerState_CONTAINER_EXITED, time.Now().UnixNano(), int32(code), "Error"
		if code == 0 {
			c.Reason = "Completed"
		}
	}
}

func (p processes) StartContainer(ctx context.Context, id string) error {
	err := p.RuntimeService.StartContainer(ctx, id)
	p.edit(id, func(c *critest.FakeContainer) {
		if c.Metadata.Name == "init" {
			exit(c, 0)
		} else if code, err := strconv.Atoi(p.state.Sandboxes[c.SandboxID].Annotations[names.ExitCode]); err == nil {
			if runTime, err := time.ParseDuration(p.state.Sandboxes[c.SandboxID].Annotations[names.RunTime]); err == nil {
				time.AfterFunc(runTime, func() { p.edit(id, func(c *critest.FakeContainer) { exit(c, code) }) })
			} else {
				exit(c, code)
			}
		}
	})
	return err
}

func (p processes) StopContainer(_ context.Context, id string, _ int64) error {
	p.edit(id, func(c *critest.FakeContainer) {
		if p.state.Sandboxes[c.SandboxID].Annotations["test/stops"] == "cleanly" {
			exit(c, 0)
		}
		exit(c, 137)
	})
	return nil
}

func (p processes) UpdateContainerResources(_ context.Context, id string, resources *runtimeapi.ContainerResources) error {
	p.edit(id, func(c *critest.FakeContainer) { c.Resources = resources })
	return nil
}

func (processes) UpdatePodSandboxResources(context.Context, *runtimeapi.UpdatePodSandboxResourcesRequest) (*runtimeapi.UpdatePodSandboxResourcesResponse, error) {
	return &runtimeapi.UpdatePodSandboxResourcesResponse{}, nil
}

// cgroups gives pods no limits, and accepts the resize of a pod's cgroup, which the stub refuses.
type cgroups struct{ cm.ContainerManager }

func (c cgroups) NewPodContainerManager() cm.PodContainerManager {
	return podCgroups{c.ContainerManager.NewPodContainerManager()}
}

type podCgroups struct{ cm.PodContainerManager }

func (podCgroups) GetPodCgroupConfig(*corev1.Pod, corev1.ResourceName) (*cm.ResourceConfig, error) {
	return &cm.ResourceConfig{Memory: new(int64(-1)), CPUQuota: new(int64(-1)), CPUPeriod: new(uint64(100_000)), CPUShares: new(uint64(cm.MinShares))}, nil
}

func (podCgroups) SetPodCgroupConfig(klog.Logger, *corev1.Pod, *cm.ResourceConfig) error { return nil }

// noProbes never probes. Kubemark's own calls even a dead container ready;
// this one says what the real manager does of containers that have no probes.
type noProbes struct{ probetest.FakeManager }

func (noProbes) UpdatePodStatus(_ context.Context, _ *corev1.Pod, status *corev1.PodStatus) {
	for _, list := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range list {
			running := list[i].State.Running != nil
			list[i].Started, list[i].Ready = &running, running
			if strings.HasSuffix(list[i].Name, "init") {
				list[i].Ready = list[i].State.Terminated != nil && list[i].State.Terminated.ExitCode == 0
			}
		}
	}
}
