package undertest

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

const sources = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: %[1]s}, data: {mode: eager, level: "3"}, binaryData: {blob: AP8=}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: %[1]s}, data: {user: YWRtaW4=}, stringData: {password: $(MODE)}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: op, namespace: %[1]s}
spec:
  template:
    metadata: {labels: {app: op, tier: a}}
    spec: {%[2]s}
---
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}`

// shipped is a program that stands in for a pod, which is written as the inside of a flow mapping.
func shipped(t *testing.T, namespace, pod string, command ...string) scenario.Process {
	return scenario.Process{
		Name: "op", AsShipped: true, Manifests: parse(t, fmt.Sprintf(sources, namespace, pod)), StartTimeout: patience,
		Launch: func(scenario.Runtime) (scenario.Launch, error) {
			return scenario.Launch{Command: scenario.Command{Args: slices.Clone(command), Env: map[string]string{"OWN": "mine"}}}, nil
		},
	}
}

func TestVariablesAndArguments(t *testing.T) {
	in := must(readInstallation(shipped(t, "ns", `containers: [{name: main,
      command: [/manager, first], args: [$(MODE), $$(MODE), $(UNKNOWN)], resources: {limits: {memory: 1Gi}, requests: {cpu: 250m}},
      envFrom: [{prefix: S_, secretRef: {name: login}}, {configMapRef: {name: absent, optional: true}}],
      env: [
        {name: EARLY, value: $(MODE)},
        {name: MODE, valueFrom: {configMapKeyRef: {name: settings, key: mode}}},
        {name: OWN, valueFrom: {secretKeyRef: {name: absent, key: k}}},
        {name: LATE, value: $(MODE)-$(S_user)-$(OWN)-$(BASE)},
        {name: S_user, value: replaced},
        {name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}},
        {name: NO_KEY, valueFrom: {secretKeyRef: {name: login, key: absent, optional: true}}},
        {name: EMPTY},
        {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}},
        {name: TIER, valueFrom: {fieldRef: {fieldPath: "metadata.labels['tier']"}}},
        {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}},
        {name: ACCOUNT, valueFrom: {fieldRef: {fieldPath: spec.serviceAccountName}}},
        {name: MEMORY, valueFrom: {resourceFieldRef: {resource: requests.memory, divisor: 1Mi}}},
        {name: CPU, valueFrom: {resourceFieldRef: {resource: requests.cpu}}},
        {name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]}]`, "sh"), ""))(t)
	got := must(in.pod.variables(in.read, map[string]string{"BASE": "b"}, map[string]string{"OWN": "mine"}))(t)
	want := map[string]string{
		"BASE": "b", "OWN": "mine", "S_user": "replaced", "S_password": "$(MODE)", "EARLY": "$(MODE)", "MODE": "eager", "LATE": "eager-admin-mine-b",
		"PASSWORD": "$(MODE)", "EMPTY": "", "POD": "op-local-op", "TIER": "a", "IP": "127.0.0.1", "ACCOUNT": "default",
		"MEMORY": "1024", "CPU": "1", "CORES": fmt.Sprint(runtime.NumCPU()),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"first", "eager", "$(MODE)", "$(UNKNOWN)", "a"}, in.pod.arguments(got, []string{"$(TIER)"})); diff != "" {
		t.Error(diff)
	}
}

func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"$(A)", "$$(A)", "$$$(A)", "$(", "$()", "$", "$($(A))"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		variables := map[string]string{"A": text}
		if got := expand(strings.ReplaceAll(text, "$", "$$"), variables); got != text {
			t.Errorf("escaped %q became %q", text, got)
		}
		if got := expand("$(A)", variables); got != text {
			t.Errorf("the value %q was expanded again, to %q", text, got)
		}
		expand(text, variables)
	})
}

func TestPodsThatCouldNotStartAreRefused(t *testing.T) {
	mounted := func(volume, mount string) string {
		return fmt.Sprintf("volumes: [{name: v, %s}], containers: [{name: a, volumeMounts: [{%s}]}]", volume, mount)
	}
	const at = "name: v, mountPath: /v"
	for pod, want := range map[string]string{
		`containers: [{name: a}, {name: manager}]`:                   "",
		`containers: [{name: a}, {name: b}]`:                         "set container to the one of Deployment op that the binary stands in for: a or b",
		`containers: []`:                                             "has no container",
		`containers: [{name: a, envFrom: [{secretRef: {name: x}}]}]`: "envFrom: Secret x is not in the manifests",
		`containers: [{name: a, env: [{name: V, valueFrom: {configMapKeyRef: {name: settings, key: x}}}]}]`:           `variable V: ConfigMap settings has no key "x"`,
		`containers: [{name: a, env: [{name: V, valueFrom: {fieldRef: {fieldPath: spec.nope}}}]}]`:                    "unsupported fieldPath",
		`containers: [{name: a, readinessProbe: {httpGet: {port: health}}}]`:                                          "its probe: container a has no port health",
		`volumes: [{name: unused, secret: {secretName: x}}], containers: [{name: a}]`:                                 "",
		`volumes: [{name: ../v, emptyDir: {}}], containers: [{name: a, volumeMounts: [{name: ../v, mountPath: /v}]}]`: "no volume with the valid name",
		mounted("secret: {secretName: x}", at):                                                                        "(extra.yaml:6) could not start: volume v: Secret x is not in",
		mounted("secret: {secretName: x, optional: true}", at):                                                        "",
		mounted("configMap: {name: kube-root-ca.crt}", at):                                                            "",
		mounted("configMap: {name: settings, items: [{key: x, path: x}]}", at):                                        `has no key "x"`,
		mounted("configMap: {name: settings, items: [{key: mode, path: ../x}]}", at):                                  "not a path inside",
		mounted("emptyDir: {}", at+", subPath: ../.."):                                                                "not a path inside",
		mounted("emptyDir: {}", "name: w, mountPath: /v"):                                                             "no volume",
		mounted("emptyDir: {}", "name: v, mountPath: /"):                                                              "cannot be mounted at /",
	} {
		if err := Check(shipped(t, "ns", pod, "sh"), true); want != "" {
			wantError(t, err, want)
		} else if err != nil {
			t.Errorf("%s: %v", pod, err)
		}
	}
	for want, objects := range map[string][]input.Object{
		"have no Deployment: add it":      nil,
		"widget-webhooks has no port 443": manifests(t, "port: 443", "port: 444"),
		"container proxy, which is not run": manifests(t, "targetPort: webhooks", "targetPort: 8443",
			"      containers:", "      containers:\n      - {name: proxy, ports: [{containerPort: 8443}]}"),
	} {
		spec := shipped(t, "ns", "", "sh")
		spec.Manifests, spec.ServiceAccount = objects, "a/b"
		wantError(t, Check(spec, true), want)
	}
}

func TestOmissionsAreNamed(t *testing.T) {
	spec := shipped(t, "ns", `initContainers: [{name: setup}], volumes: [{name: disk, hostPath: {path: /}}, {name: scratch}],
      containers: [{name: manager}, {name: b, readinessProbe: {exec: {command: [x]}}, volumeMounts: [{name: disk, mountPath: /d}, {name: scratch, mountPath: /s}]}]`, "sh")
	spec.Container = "b"
	want := []string{
		"it stands in for container b; these are not run: setup, manager",
		"volume disk is of a kind that is not simulated, so it is an empty folder",
		"its probe is a command of the image, and is not run: set ready to a URL",
	}
	if diff := cmp.Diff(want, must(readInstallation(spec, ""))(t).pod.omissions()); diff != "" {
		t.Error(diff)
	}
}

func TestWriteVolumeLeavesNothingStale(t *testing.T) {
	dir := t.TempDir()
	var before map[string]file
	for _, files := range []map[string]file{{"a": {"1", 0o400}, "d/b": {"2", 0o755}}, {"a": {"3", 0o644}, "d": {"4", 0o644}}, {}} {
		if err := writeVolume(dir, files, before); err != nil {
			t.Fatal(err)
		}
		for path, want := range files {
			path = filepath.Join(dir, path)
			if got := (file{string(must(os.ReadFile(path))(t)), must(os.Stat(path))(t).Mode()}); got != want {
				t.Errorf("%s: got %v, want %v", path, got, want)
			}
		}
		if entries := must(os.ReadDir(dir))(t); len(entries) != len(files)+2 { // ..data, and what it points at
			t.Errorf("got %v for %v", entries, files)
		}
		before = files
	}
}

func TestRelocate(t *testing.T) {
	spec := shipped(t, "ns", `volumes: [{name: v}], containers: [{name: a, volumeMounts: [{name: v, mountPath: /etc/op/}, {name: v, mountPath: /tmp}]}]`, "sh")
	p := Process{spec: spec, env: Env{Dir: "/tmp/state"}, install: must(readInstallation(spec, ""))(t)}
	for text, want := range map[string]string{
		"--config=/etc/op/a.yaml": "--config=ROOT/etc/op/a.yaml",
		"/etc/op:/tmp":            "ROOT/etc/op:ROOT/tmp",
		"dir: \"/etc/op\"\n":      "dir: \"ROOT/etc/op\"\n",
		"/etc/operator x/etc/op":  "/etc/operator x/etc/op",
		"http://tmp/etc/op":       "http://tmp/etc/op",
		p.rootDir() + "/tmp":      "ROOT/tmp",
	} {
		if got := strings.ReplaceAll(p.relocate(text), p.rootDir(), "ROOT"); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
