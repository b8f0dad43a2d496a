package testkubelet

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// container is the process of one pod.
type container struct {
	pod, log          string
	starts            int32
	started, stopping time.Time
	process           *os.Process
	exited            chan struct{}
}

func (c *container) alive() bool {
	select {
	case <-c.exited:
		return false
	default:
		return c.process != nil
	}
}

func (c *container) kill() {
	if c.alive() {
		_ = c.process.Kill() // It may have just exited.
		<-c.exited
	}
}

// stopAfter kills the process once delay has passed since the first call, and
// reports whether it has.
func (c *container) stopAfter(delay time.Duration) bool {
	if c.stopping.IsZero() {
		c.stopping = time.Now()
	}
	if time.Since(c.stopping) < delay {
		return false
	}
	c.kill()
	return true
}

func (c *container) logTail() string {
	text, _ := os.ReadFile(c.log) // A missing log reads as an empty one.
	return string(text[max(0, len(text)-2000):])
}

// start differs from a container in three ways: paths lie under a directory,
// the account's token comes in a kubeconfig, and any port is on loopback.
func (k *Kubelet) start(ctx context.Context, pod *corev1.Pod, c *container) error {
	root := filepath.Join(k.dir, string(pod.UID))
	spec := pod.Spec.Containers[0]
	listens, err := k.mount(ctx, pod, root)
	if err != nil {
		return err
	}
	kubeconfig := filepath.Join(root, "kubeconfig")
	if err := k.writeKubeconfig(ctx, pod, kubeconfig); err != nil {
		return err
	}
	env, replacements := []string{"HOME=" + root}, []string{"--config=/", "--config=" + root + "/"}
	for _, variable := range spec.Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil && strings.HasSuffix(from.FieldRef.FieldPath, "IP") {
			variable.Value = loopback
		}
		env = append(env, variable.Name+"="+variable.Value)
		replacements = append(replacements, "$("+variable.Name+")", variable.Value)
	}
	args := []string{"--kubeconfig=" + kubeconfig}
	for _, arg := range spec.Args {
		args = append(args, strings.NewReplacer(replacements...).Replace(arg))
		listens = listens || strings.HasPrefix(arg, "--node-port") || strings.HasPrefix(arg, "--server-address")
	}
	if listens {
		args = append(args, "--server-address="+loopback+":0")
	}

	c.log = filepath.Join(root, "log")
	output, err := os.OpenFile(c.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.Command(k.binary, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, output, output
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	c.process, c.exited, c.started = cmd.Process, exited, time.Now()
	c.starts++
	go func() {
		_ = cmd.Wait() // The log says why it ended.
		close(exited)
	}()
	return nil
}

// mount writes a pod's ConfigMap volumes under root, and reports whether they
// make KWOK open a port.
func (k *Kubelet) mount(ctx context.Context, pod *corev1.Pod, root string) (listens bool, err error) {
	for _, volume := range pod.Spec.Volumes {
		for _, mount := range pod.Spec.Containers[0].VolumeMounts {
			if volume.ConfigMap == nil || mount.Name != volume.Name {
				continue
			}
			source, err := k.client.Typed.CoreV1().ConfigMaps(pod.Namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
			if err != nil {
				return false, err
			}
			for name, text := range source.Data {
				path := filepath.Join(root, mount.MountPath, name)
				if mount.SubPath == name {
					path = filepath.Dir(path)
				} else if mount.SubPath != "" {
					continue
				}
				if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
					return false, err
				}
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					return false, err
				}
				listens = listens || strings.Contains(text, "nodePort:") || strings.Contains(text, "serverAddress:")
			}
		}
	}
	return listens, nil
}

func (k *Kubelet) writeKubeconfig(ctx context.Context, pod *corev1.Pod, path string) error {
	token, err := k.client.Typed.CoreV1().ServiceAccounts(pod.Namespace).
		CreateToken(ctx, pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("token of %s: %w", pod.Spec.ServiceAccountName, err)
	}
	server := k.client.Config
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"pod": {
			Server: server.Host, CertificateAuthority: server.CAFile, CertificateAuthorityData: server.CAData, TLSServerName: server.ServerName,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"pod": {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"pod": {Cluster: "pod", AuthInfo: "pod"}},
		CurrentContext: "pod",
	}, path)
}
