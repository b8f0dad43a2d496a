package undertest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// awaitKill returns why a process was killed, whether or not it had started by then.
func awaitKill(t *testing.T, spec scenario.Process) (result.Process, error) {
	t.Helper()
	install := must(NewInstall(newEnv(t), []scenario.Process{spec}))(t)
	p, err := install[0], install.Start(t.Context())
	defer func() { _ = p.Stop() }()
	if err == nil {
		select {
		case err = <-p.Died():
		case <-time.After(patience):
			t.Fatal("it still runs")
		}
	}
	described := p.Describe(time.Now())
	if _, exited := errors.AsType[*proc.ExitError](err); !exited || described.Killed == nil {
		t.Fatalf("got %v and %+v, want a kill", err, described)
	}
	return described, err
}

// holds is a command that keeps some MiB until it is killed.
func holds(mebibytes int) string {
	return fmt.Sprintf("dd if=/dev/zero bs=%d count=1 | sleep 600", mebibytes<<20)
}

func TestPassingTheMemoryLimitKills(t *testing.T) {
	const limited = `containers: [{name: a, resources: {limits: {memory: 32Mi}}}]`
	for name, test := range map[string]struct {
		pod, script string
		starting    bool
	}{
		"alone":            {pod: limited, script: holds(40)},
		"with a sibling":   {pod: limited, script: holds(20) + " & " + holds(20)},
		"the pod's limit":  {pod: `resources: {limits: {memory: 32Mi}}, containers: [{name: a}]`, script: holds(40)},
		"before its probe": {pod: `containers: [{name: a, resources: {limits: {memory: 32Mi}}, readinessProbe: {tcpSocket: {port: 28999}}}]`, script: holds(40), starting: true},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := awaitKill(t, shipped(t, "limited", test.pod, writeScript(t, test.script)))
			wantError(t, err, fmt.Sprintf("it held %dMi of memory, and its limit is 32Mi", (got.Killed.MemoryBytes+1<<20-1)>>20))
			if got.MemoryLimitBytes != 32<<20 || got.Killed.Reason != result.KilledForMemory || got.Killed.MemoryBytes <= 32<<20 || test.starting && !got.Killed.Starting {
				t.Errorf("got %+v, killed %+v", got, got.Killed)
			}
		})
	}
}

func TestMemoryIsCountedAsACgroupWould(t *testing.T) {
	needNamespaces(t)
	const text = `text=$(head -c 8000000 /dev/zero | tr '\0' x)`
	limitOf := func(script string, mebibytes uint64) *proc.MemoryLimit {
		p := start(t, newEnv(t), shipped(t, "limited", `containers: [{name: a}]`, writeScript(t, script+"\necho done; sleep 600; true")))
		awaitLog(t, p, "done")
		return &proc.MemoryLimit{Process: p.current(), Bytes: mebibytes << 20}
	}
	if held, passed := limitOf(text+"; for i in 1 2 3 4 5 6 7 8 9; do (sleep 600; true) & done", 48).Passed(); passed {
		t.Errorf("what forks share with their parent came to %d bytes", held)
	}
	if held, passed := limitOf(text+"; unset text", 7).Passed(); !passed {
		t.Errorf("a peak that was over before the first look came to %d bytes", held)
	}
}

func TestProbesKill(t *testing.T) {
	needNamespaces(t)
	t.Run("liveness", func(t *testing.T) {
		spec := certifiedOperator(t, "")
		deployment, _, _ := replacedBy(spec)
		probes := parse(t, `{apiVersion: example.com/v1, kind: Probes, metadata: {name: a},
  startupProbe: {httpGet: {port: http, path: /readyz}, periodSeconds: 1, failureThreshold: 100},
  livenessProbe: {httpGet: {port: http, path: /absent}, periodSeconds: 1, failureThreshold: 2, timeoutSeconds: 60}}`)[0].Object
		container := field[[]any](deployment.Object, "spec", "template", "spec", "containers")[0].(map[string]any)
		container["startupProbe"], container["livenessProbe"] = probes["startupProbe"], probes["livenessProbe"]
		got, err := awaitKill(t, spec)
		wantError(t, err, "its liveness probe failed 2 times in a row: http://127.0.0.1:80/absent answers 404")
		if got.Killed.Reason != result.KilledByProbe {
			t.Errorf("got %+v", got.Killed)
		}
	})
	t.Run("startup, which holds liveness back", func(t *testing.T) {
		_, err := awaitKill(t, shipped(t, "probed", `containers: [{name: a, startupProbe: {tcpSocket: {port: 81}, periodSeconds: 1, failureThreshold: 2},
      livenessProbe: {tcpSocket: {port: 81}, periodSeconds: 1, failureThreshold: 1}}]`, writeScript(t, "exec sleep 600")))
		wantError(t, err, "while it started, as its pod would be: its startup probe failed 2 times")
	})
}

func TestAReadOnlyRootLeavesOnlyVolumesWritable(t *testing.T) {
	needNamespaces(t)
	env, outside := newEnv(t), t.TempDir()
	for tmp, mounts := range map[string]string{"": "", "/tmp " + defaultCertDir + " ": ", {name: scratch, mountPath: /tmp, subPath: tmp}"} {
		p := start(t, env, shipped(t, "read-only", `volumes: [{name: scratch, emptyDir: {}}], containers: [{name: a, securityContext: {readOnlyRootFilesystem: true},
      volumeMounts: [{name: scratch, mountPath: /var/scalesim-test}`+mounts+`]}]`, writeScript(t, `
		for dir in / /var /tmp `+defaultCertDir+` "$HOME" "$PWD" /var/scalesim-test; do
			rm "$(mktemp -p "$dir" 2>/dev/null)" 2>/dev/null && printf '%s ' "$dir"
		done
		echo done; exec sleep 600`)))
		if log := awaitLog(t, p, "done"); log != tmp+"/var/scalesim-test done\n" {
			t.Errorf("these are writable: %s", log)
		}
		if err := errors.Join(os.WriteFile(filepath.Join(outside, "file"), nil, 0o600), p.Stop()); err != nil {
			t.Errorf("outside the sandbox: %v", err)
		}
	}
}

func TestLimits(t *testing.T) {
	for pod, want := range map[string]string{
		`containers: [{name: a}]`: "0 0",
		`containers: [{name: a, resources: {limits: {cpu: 500m}}}], resources: {limits: {cpu: 2, memory: 1Gi}}`:   "1073741824 0.5",
		`containers: [{name: a, resources: {limits: {memory: 1Mi, cpu: 0}}}], resources: {limits: {memory: 1Gi}}`: "1048576 0",
	} {
		p := Process{install: must(readInstallation(shipped(t, "ns", pod, "sh"), ""))(t)}
		if got := p.Describe(time.Time{}); fmt.Sprint(got.MemoryLimitBytes, got.CPULimit) != want {
			t.Errorf("%s: got %+v, want %s", pod, got, want)
		}
	}
	for limit, want := range map[string]int{"100m": 2, "2": 2, "2100m": 3, "64": 8} {
		if got := maxProcs(new(resource.MustParse(limit)), 8); got != want {
			t.Errorf("a limit of %s gives GOMAXPROCS=%d, want %d", limit, got, want)
		}
	}
}

func TestVariablesOfTheKubeletAndTheRuntime(t *testing.T) {
	needNamespaces(t)
	t.Setenv("GOMAXPROCS", "99")
	t.Setenv("JAVA_TOOL_OPTIONS", "-Xss1m")
	const container = `containers: [{name: a, args: [$(HOSTNAME), $(MY_STORE_SERVICE_PORT)], env: [{name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}]}]`
	for pod, want := range map[string]string{
		`resources: {limits: {memory: 1Gi, cpu: 1}}, ` + container:                    fmt.Sprintf("$(HOSTNAME) 6379 op-local-op 1024 %d 127.0.0.1 none -XX:MaxRAM=1073741824 -Xss1m\n", min(2, runtime.NumCPU())),
		`resources: {limits: {memory: 1Gi}}, enableServiceLinks: false, ` + container: "$(HOSTNAME) $(MY_STORE_SERVICE_PORT) op-local-op 1024 99 127.0.0.1 none -XX:MaxRAM=1073741824 -Xss1m\n",
	} {
		spec := shipped(t, "links", pod, writeScript(t, `echo "$1 $2 $HOSTNAME $MEMORY $GOMAXPROCS $KUBERNETES_PORT_443_TCP_ADDR ${HEADLESS_PORT:-none} $JAVA_TOOL_OPTIONS"; exec sleep 600`))
		spec.Manifests = append(spec.Manifests, parse(t, `
{apiVersion: v1, kind: Service, metadata: {name: my-store, namespace: links}, spec: {ports: [{port: 6379}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: headless, namespace: links}, spec: {clusterIP: None, ports: [{port: 80}]}}`)...)
		if log := awaitLog(t, start(t, newEnv(t), spec), "\n"); log != want {
			t.Errorf("got %q, want %q", log, want)
		}
	}
	got := links{}
	got.add("my-db", "fd00::1", []corev1.ServicePort{{Name: "sql-1", Port: 5432}, {Name: "dns", Port: 53, Protocol: corev1.ProtocolUDP}}, "")
	if diff := cmp.Diff(links{
		"MY_DB_SERVICE_HOST": "fd00::1", "MY_DB_SERVICE_PORT": "5432", "MY_DB_SERVICE_PORT_SQL_1": "5432", "MY_DB_SERVICE_PORT_DNS": "53", "MY_DB_PORT": "tcp://[fd00::1]:5432",
		"MY_DB_PORT_5432_TCP": "tcp://[fd00::1]:5432", "MY_DB_PORT_5432_TCP_PROTO": "tcp", "MY_DB_PORT_5432_TCP_PORT": "5432", "MY_DB_PORT_5432_TCP_ADDR": "fd00::1",
		"MY_DB_PORT_53_UDP": "udp://[fd00::1]:53", "MY_DB_PORT_53_UDP_PROTO": "udp", "MY_DB_PORT_53_UDP_PORT": "53", "MY_DB_PORT_53_UDP_ADDR": "fd00::1",
	}, got); diff != "" {
		t.Error(diff)
	}
}
