package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"github.com/scalesim/scalesim/internal/controlplane/certs"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/version"
)

// AdminUser is who the cluster's kubeconfig authenticates as.
const AdminUser = "scalesim-admin"

// UserOf is who a component authenticates as.
func UserOf(component string) string { return "system:" + component }

// URL is the embedded API server's address.
func (c *Cluster) URL() string { return fmt.Sprintf("https://127.0.0.1:%d", c.Port) }

// ControlPlaneRunning reports whether every embedded component is alive.
func (c *Cluster) ControlPlaneRunning() bool {
	return !slices.ContainsFunc(ControlPlane, func(name string) bool { return c.ProcessOf(name) == nil })
}

// Outdated reports whether another version of scalesim started the control plane,
// which may then lack what this one asks of it.
func (c *Cluster) Outdated() bool { return c.StartedBy != version.Scalesim() }

// StartControlPlane starts the embedded components on the cluster's data,
// after stopping any that survive from before. They all start
// at once and wait for each other; it returns when the API server takes writes.
func (c *Cluster) StartControlPlane(ctx context.Context) error {
	if err := c.Stop(); err != nil {
		return err
	}
	listener, err := c.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	proc.MarkRestart(c.Dir)
	c.StartedBy, c.activity = version.Scalesim(), []activity{{at: time.Now()}}
	if err := c.writeFiles(); err != nil {
		return fmt.Errorf("write the cluster's state: %w", err)
	}
	processes := ControlPlane
	if c.Settings.OneProcess() {
		processes = []string{Host}
	}
	for _, name := range processes {
		spec := c.specOf(name)
		if name == APIServer || name == Host {
			spec.Files = []*os.File{listener}
		}
		if err := c.start(spec); err != nil {
			return err
		}
	}
	if err := c.await(ctx, Etcd, "become ready", c.appeared(EtcdReady)); err != nil {
		return err
	}
	return c.await(ctx, APIServer, "become ready", func(ctx context.Context, client *kube.Client) error {
		for _, name := range []string{metav1.NamespaceSystem, "kube-node-lease", metav1.NamespaceDefault} {
			if _, err := client.Typed.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *Cluster) specOf(component string) proc.Spec {
	args := append([]string{component, c.Settings.Profile}, c.Settings.Args(component)...)
	env := componentEnv()
	if component == Host {
		// A crash then prints the label that says whose goroutine it was.
		env = append(env, "GODEBUG="+strings.TrimSuffix("tracebacklabels=1,"+os.Getenv("GODEBUG"), ","))
	}
	return proc.Spec{Name: component, Args: args, Env: env}
}

// RestartControllers restarts the controller manager, and returns once the new one
// is at work. The process is nil if it has none of its own.
func (c *Cluster) RestartControllers(ctx context.Context) (*proc.Process, error) {
	if err := c.StopComponent(ctx, ControllerManager); err != nil {
		return nil, err
	}
	// It shows that it is at work by putting this back.
	err := c.await(ctx, APIServer, "answer", func(ctx context.Context, client *kube.Client) error {
		return kube.IgnoreNotFound(client.Typed.CoreV1().ServiceAccounts(metav1.NamespacePublic).Delete(ctx, "default", metav1.DeleteOptions{}))
	})
	if err == nil {
		err = c.startComponent(ctx, c.specOf(ControllerManager))
	}
	if err != nil {
		return nil, err
	}
	return c.find(ControllerManager), c.AwaitControllers(ctx)
}

// AwaitControllers waits until the controller manager and the scheduler are at
// work, so that their start-up is not measured as the first step's latency.
func (c *Cluster) AwaitControllers(ctx context.Context) error {
	if err := c.await(ctx, Scheduler, "become ready", c.appeared(SchedulerReady)); err != nil {
		return err
	}
	return c.await(ctx, ControllerManager, "become ready", func(ctx context.Context, client *kube.Client) error {
		_, err := client.Typed.CoreV1().ServiceAccounts(metav1.NamespacePublic).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// AwaitReady is AwaitControllers, and waits for the API server's default roles
// and priority classes too, which users' manifests may refer to.
func (c *Cluster) AwaitReady(ctx context.Context) error {
	if err := c.AwaitControllers(ctx); err != nil {
		return err
	}
	return c.await(ctx, APIServer, "become ready", func(ctx context.Context, client *kube.Client) error {
		// It makes this last, once it has found itself ready.
		if _, err := client.Typed.CoreV1().Services(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{}); err != nil {
			return err
		}
		return client.Typed.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

// listen opens the API server's socket here and hands it down, so no other
// process can take the port in between. A restart keeps its port if it can.
func (c *Cluster) listen() (*os.File, error) {
	address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: c.Port}
	listener, err := net.ListenTCP("tcp4", address)
	if err != nil {
		address.Port = 0
		if listener, err = net.ListenTCP("tcp4", address); err != nil {
			return nil, fmt.Errorf("listen on loopback: %w", err)
		}
	}
	defer listener.Close()
	c.Port = listener.Addr().(*net.TCPAddr).Port
	return listener.File()
}

// componentEnv passes on no proxy setting, since components talk to loopback alone, and
// of Kubernetes' own variables only the one that has client-go check that nothing changes its caches.
func componentEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasSuffix(name, "_PROXY") || strings.HasPrefix(name, "KUBE") && name != "KUBE_CACHE_MUTATION_DETECTOR"
	})
}

func (c *Cluster) writeFiles() error {
	if !exists(recordPath(c.Dir)) {
		if err := os.WriteFile(filepath.Join(c.Dir, EtcdUnused), nil, 0o600); err != nil {
			return err
		}
	}
	if err := c.Save(); err != nil {
		return err
	}
	c.clearSignsOfLife()
	// Whoever still looks will ask again.
	for _, detail := range details {
		_ = os.Remove(filepath.Join(c.Dir, string(detail)))
	}
	scheduler, err := c.Settings.SchedulerConfig()
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(c.Dir, schedulerConfigFile), scheduler, 0o600), c.writeCredentials())
}

// clearSignsOfLife removes those that a killed cluster has left.
func (c *Cluster) clearSignsOfLife() {
	for _, name := range []string{etcdSocket, EtcdReady, SchedulerReady} {
		_ = os.Remove(filepath.Join(c.Dir, name))
	}
}

// writeCredentials makes new ones at every start, so none expires in a cluster
// that is restarted and none is half-written after a crash. Clients use tokens:
// a client certificate would cost the server a signature check per request.
func (c *Cluster) writeCredentials() error {
	ca, err := certs.WriteServing(filepath.Join(c.Dir, pkiDir))
	if err != nil {
		return err
	}
	// This key stays, unless a kill left it half-written: tokens that it signed are stored in the cluster.
	key := filepath.Join(c.Dir, serviceAccountKey)
	if _, err := keyutil.PrivateKeyFromFile(key); err != nil {
		_ = os.Remove(key)
	}
	if _, _, err := keyutil.LoadOrGenerateKeyFile(key); err != nil {
		return err
	}
	var tokens strings.Builder
	for user, path := range map[string]string{
		AdminUser:                 c.Kubeconfig(),
		UserOf(ControllerManager): filepath.Join(c.Dir, ComponentKubeconfig(ControllerManager)),
		UserOf(Scheduler):         filepath.Join(c.Dir, ComponentKubeconfig(Scheduler)),
	} {
		token := rand.Text()
		fmt.Fprintf(&tokens, "%s,%s,%s,system:masters\n", token, user, user)
		name := "scalesim-" + c.Name
		err := clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters: map[string]*clientcmdapi.Cluster{name: {
				Server: c.URL(), CertificateAuthorityData: ca, DisableCompression: true,
			}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
			Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
			CurrentContext: name,
		}, path)
		if err != nil {
			return err
		}
	}
	token := rand.Text()
	fmt.Fprintf(&tokens, "%s,%s,%s,%s\n", token, scrapeUser, scrapeUser, scrapeGroup)
	return errors.Join(os.WriteFile(filepath.Join(c.Dir, scrapeTokenFile), []byte(token), 0o600),
		os.WriteFile(filepath.Join(c.Dir, tokenFile), []byte(tokens.String()), 0o600))
}
