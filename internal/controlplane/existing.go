package controlplane

import (
	"errors"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/scalesim/scalesim/internal/kube"
)

// Existing is a cluster that the user named.
type Existing struct {
	Server string
	config *clientcmdapi.Config
	rest   *rest.Config
}

// LoadExisting finds a context by kubectl's loading rules, without kubectl's
// fallbacks to localhost:8080 and to the surrounding pod's cluster.
func LoadExisting(kubeconfig, context string) (*Existing, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil // migrating would write to the user's files
	config, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	}
	if context != "" {
		config.CurrentContext = context
	}
	if config.CurrentContext == "" {
		return nil, errors.New("the kubeconfig has no current context: name one with --context")
	}
	if err := clientcmdapi.MinifyConfig(config); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	if err := shareLogin(config); err != nil {
		return nil, fmt.Errorf("kubeconfig context %q: %w", config.CurrentContext, err)
	}
	connection, err := clientcmd.NewNonInteractiveClientConfig(*config, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig context %q: %w", config.CurrentContext, err)
	}
	return &Existing{Server: connection.Host, config: config, rest: connection}, nil
}

// Client builds clients without contacting the cluster.
func (e *Existing) Client() (*kube.Client, error) { return kube.New(e.rest) }

// Connect stores the user's context, alone, as the cluster's kubeconfig. Child
// processes read that copy, so a later `kubectl config use-context` cannot
// turn them on another cluster.
func (c *Cluster) Connect(existing *Existing) error {
	if err := c.Save(); err != nil {
		return err
	}
	return clientcmd.WriteToFile(*existing.config, c.Kubeconfig())
}
