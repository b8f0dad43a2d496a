//go:build realnode

// Package realnode tests the in-cluster controller under a real kubelet and
// containerd. It needs root and programs that Go cannot build: run.sh starts it.
package realnode

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/test/e2e"
)

const programs = "scalesim kwok etcd kube-apiserver kube-controller-manager kube-scheduler kubelet " +
	"containerd containerd-shim-runc-v2 ctr runc ptp host-local loopback busybox"

// TestMain runs the test again as process 1 of new namespaces, under ids that
// own nothing on the machine. The network there has no way out, and the kernel
// ends every process and mount with the test.
func TestMain(m *testing.M) {
	if os.Getenv("REAL_NODE") != "" {
		os.Exit(m.Run())
	}
	if err := runInNamespaces(); err != nil {
		log.Fatal(err)
	}
}

func runInNamespaces() error {
	const firstID = 1_900_000
	dir, err := os.MkdirTemp("", "realnode")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// The originals may lie where only their owner can read them.
	gather := fmt.Sprintf(`mkdir "$1/bin"; cp "$0" "$1/bin/test"; for p in %s; do cp "$(command -v $p || echo $p)" "$1/bin"; done; chown -R %d:%[2]d "$1"; chmod 755 "$1"`, programs, firstID)
	if output, err := exec.Command("sh", "-ec", gather, os.Args[0], dir).CombinedOutput(); err != nil {
		return fmt.Errorf("this test needs root, and on PATH %s: %w\n%s", programs, err, output)
	}
	ids := []syscall.SysProcIDMap{{HostID: firstID, Size: 1 << 16}}
	cmd := exec.Command(filepath.Join(dir, "bin/test"), "-test.v", "-test.timeout=9m")
	cmd.Stdout, cmd.Stderr, cmd.Dir = os.Stdout, os.Stderr, dir
	cmd.Env = []string{"REAL_NODE=" + dir, "HOME=" + dir, "PATH=" + dir + "/bin:/usr/sbin:/usr/bin:/sbin:/bin", "SCALESIM_TEST_BINARY=" + dir + "/bin/scalesim"}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
			syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS | syscall.CLONE_NEWCGROUP,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{}, Pdeathsig: syscall.SIGKILL,
	}
	return cmd.Run()
}

// machine makes the namespaces look like a node's. The API server listens on
// its Service's address, which spares kube-proxy.
const machine = `
mount -t proc proc /proc
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 -o ro cgroup2 /sys/fs/cgroup
mkdir -p tmp run var/log var/lib
for path in run var/log var/lib; do mount --bind $path /$path; done
mount --make-rshared /
busybox hostname real
busybox ip link set lo up
busybox ip address add 192.0.2.1/32 dev lo
`

// images packs one layer as KWOK's image, which like upstream's names no user, and as the sandbox's.
const images = `
mkdir -p image/root/bin && cd image
cp ../bin/kwok ../bin/busybox root/bin
ldd root/bin/kwok | grep -o '/[^ ]*' | xargs -r cp -L --parents -t root
tar -C root -cf layer .
config='{"os": "linux", "architecture": "%s", "config": {"Entrypoint": %s}, "rootfs": {"type": "layers", "diff_ids": ["sha256:%.64s"]}}'
printf "$config" $0 '["/bin/kwok"]' "$(sha256sum layer)" >kwok
printf "$config" $0 '["/bin/busybox", "sleep", "1d"]' "$(sha256sum layer)" >sleep
printf '[{"Config": "kwok", "Layers": ["layer"], "RepoTags": ["%s"]}, {"Config": "sleep", "Layers": ["layer"], "RepoTags": ["example.com/app:1"]}]' $1 >manifest.json
tar -c manifest.json kwok sleep layer | ctr --namespace k8s.io images import -
`

// files are written to the node's folder, which $DIR stands for.
var files = map[string]string{
	"tokens": "secret,admin,admin,system:masters\n",
	"kubeconfig": `{current-context: c, contexts: [{name: c, context: {cluster: c, user: c}}], users: [{name: c, user: {token: secret}}],
  clusters: [{name: c, cluster: {server: "https://192.0.2.1", certificate-authority: $DIR/certs/apiserver.crt}}]}`,
	"pods.conf": `{"cniVersion": "0.4.0", "name": "pods", "type": "ptp",
  "ipam": {"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "192.0.2.1/32"}]}}`,
	// Pulls go to a port on loopback where nothing listens.
	"hosts/_default/hosts.toml": "server = 'http://127.0.0.1:1'\n[host.'http://127.0.0.1:1']\n",
	"containerd.toml": `version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "$DIR/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "example.com/app:1"
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true
cni = {bin_dir = "$DIR/bin", conf_dir = "$DIR"}
registry = {config_path = "$DIR/hosts"}
`,
	"kubelet.yaml": `---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, featureGates: {KubeletInUserNamespace: true},
  authorization: {mode: AlwaysAllow}, authentication: {webhook: {enabled: false}, anonymous: {enabled: true}},
  cgroupsPerQOS: false, enforceNodeAllocatable: [], localStorageCapacityIsolation: false, evictionHard: {memory.available: 1Mi},
  imageGCHighThresholdPercent: 100, failSwapOn: false, makeIPTablesUtilChains: false, resolvConf: "", volumePluginDir: $DIR/flex}`,
}

func shell(t *testing.T, script string, args ...string) {
	t.Helper()
	if output, err := exec.Command("sh", append([]string{"-ec", script}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s\n%s", err, output, script)
	}
}

// startNode starts a cluster of one real node, named "real".
func startNode(t *testing.T) (client *kube.Client, kubeconfig string) {
	dir := os.Getenv("REAL_NODE")
	shell(t, machine)
	t.Setenv("TMPDIR", dir+"/tmp")
	for name, text := range files {
		shell(t, `mkdir -p "$(dirname $0)"; printf %s "$1" >$0`, name, strings.ReplaceAll(text, "$DIR", dir))
	}
	if _, _, err := keyutil.LoadOrGenerateKeyFile("accounts.key"); err != nil {
		t.Fatal(err)
	}
	start := func(line string) {
		args := strings.Fields(line)
		cmd := exec.Command(args[0], args[1:]...)
		var output e2e.Buffer
		cmd.Stdout, cmd.Stderr = &output, &output
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		go func() {
			err := cmd.Wait()
			log.Fatalf("%s ended: %v\n%s", args[0], err, output.String())
		}()
		t.Cleanup(func() {
			if text := output.String(); t.Failed() && (args[0] == "kubelet" || args[0] == "containerd") {
				t.Logf("%s:\n%s", args[0], text[max(0, len(text)-2000):])
			}
		})
	}
	start("containerd --config=containerd.toml")
	start("etcd --log-level=error --unsafe-no-fsync")
	start(`kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=192.0.2.1 --advertise-address=192.0.2.1 --secure-port=443
		--service-cluster-ip-range=192.0.2.0/24 --cert-dir=certs --token-auth-file=tokens --authorization-mode=RBAC --kubelet-preferred-address-types=InternalIP
		--service-account-issuer=https://real --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key`)
	e2e.Eventually(t, func() error { return exec.Command("ctr", "version").Run() })
	shell(t, images, runtime.GOARCH, "registry.k8s.io/kwok/kwok:"+kwok.Version)

	kubeconfig = filepath.Join(dir, "kubeconfig")
	e2e.Eventually(t, func() error {
		config, err := controlplane.LoadKubeconfig(kubeconfig)
		if err == nil {
			client, err = kube.New(config)
		}
		if err != nil {
			return err
		}
		return client.Typed.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error()
	})
	start("kube-controller-manager --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --flex-volume-plugin-dir=flex --root-ca-file=certs/apiserver.crt")
	start("kube-scheduler --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false")
	start("kubelet --kubeconfig=kubeconfig --config=kubelet.yaml --node-ip=192.0.2.1")
	e2e.Eventually(t, func() error {
		node, err := client.Typed.CoreV1().Nodes().Get(t.Context(), "real", metav1.GetOptions{})
		if err == nil && len(node.Spec.Taints) > 0 {
			return fmt.Errorf("the node is not ready: %v", node.Status.Conditions)
		} else if err == nil {
			_, err = client.Typed.CoreV1().ServiceAccounts("default").Get(t.Context(), "default", metav1.GetOptions{})
		}
		return err
	})
	return client, kubeconfig
}
