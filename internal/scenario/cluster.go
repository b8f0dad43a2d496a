package scenario

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	schedulerv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

var (
	featureGateName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*$`)
	apiGroupName    = regexp.MustCompile(`^(api/(all|ga|beta|alpha)|([a-z0-9.-]+/)?v\d+((alpha|beta)\d+)?(/[a-z]+)?)$`)
	flagName        = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
)

// refusedFlags are the flags on which the embedded cluster's safety rests, and
// those that have a key of their own.
var refusedFlags = []struct {
	names  *regexp.Regexp
	reason string
}{
	{
		regexp.MustCompile(`^((bind-|advertise-|insecure-bind-)?address|(secure-|insecure-)?port|permit-.*-sharing|peer-.*|debug-socket-path|external-hostname)$`),
		"the embedded cluster listens on loopback only, on ports that scalesim picks",
	},
	{
		regexp.MustCompile(`^(anonymous-auth|(authentication|authorization|oidc|requestheader|tls|proxy-client)-.*|client-ca-file|token-auth-file|` +
			`enable-bootstrap-token-auth|cert-dir|service-account-(key-file|signing-.*|private-key-file|lookup))$`),
		"the embedded cluster's authentication and authorization cannot be changed",
	},
	{
		regexp.MustCompile(`^(egress-selector-config-file|enable-aggregator-routing|etcd-(servers.*|cafile|certfile|keyfile)|kubeconfig|master|` +
			`audit-webhook-.*|tracing-config-file|cloud-(provider|config))$`),
		"the embedded cluster connects only to its own components and to processes under test",
	},
	{regexp.MustCompile(`^write-config-to$`), "the scheduler would exit at once"},
	{regexp.MustCompile(`^config$`), "use cluster.scheduler"},
	{regexp.MustCompile(`^feature-gates$`), "use cluster.featureGates"},
	{regexp.MustCompile(`^runtime-config$`), "use cluster.apiGroups"},
}

func (b *builder) cluster(spec *clusterSpec) Cluster {
	cluster := Cluster{
		FeatureGates: spec.FeatureGates, APIGroups: spec.APIGroups, APICost: spec.APICost, KubernetesVersion: spec.KubernetesVersion, Events: spec.Events,
		NodeGracePeriod: time.Duration(spec.NodeGracePeriod), DefaultToleration: (*time.Duration)(spec.DefaultToleration), NodeStartDelay: time.Duration(spec.NodeStartDelay),
	}
	cluster.Dir, cluster.written = b.absDir, spec.Node
	for name := range spec.FeatureGates {
		if !featureGateName.MatchString(name) {
			b.Problem(spec.Node.Get("featureGates").KeyAt(name), "%.60q is not the name of a feature gate", name)
		}
	}
	for name := range spec.APIGroups {
		if !apiGroupName.MatchString(name) {
			b.Problem(spec.Node.Get("apiGroups").KeyAt(name), "%.60q must be a group and version, such as resource.k8s.io/v1alpha3", name)
		}
	}
	if cluster.NodeGracePeriod > 0 && cluster.NodeGracePeriod < time.Second {
		b.Problem(spec.At("nodeGracePeriod"), "nodeGracePeriod must be at least 1s")
	}
	if toleration := cluster.DefaultToleration; toleration != nil && *toleration%time.Second != 0 {
		b.Problem(spec.At("defaultToleration"), "defaultToleration must be whole seconds, as tolerations are")
	}
	if flags := spec.Flags; flags != nil {
		cluster.Flags = map[string]map[string]string{}
		for component, given := range map[string]map[string]string{
			"kube-apiserver": flags.APIServer, "kube-controller-manager": flags.ControllerManager, "kube-scheduler": flags.Scheduler,
		} {
			if len(given) > 0 {
				cluster.Flags[component] = b.flags(given, flags.Node.Get(component))
			}
		}
	}
	if spec.Scheduler.Node != nil {
		cluster.Scheduler = b.scheduler(spec.Scheduler.Node)
	}
	return cluster
}

// Position finds a setting such as "flags.kube-scheduler.v" in the file, or else the nearest key above it.
func (c Cluster) Position(key string) (at input.Position) {
	for node := c.written; node != nil; {
		i := slices.IndexFunc(node.Fields, func(field input.Field) bool {
			return key == field.Key || key == normalFlag(field.Key) || strings.HasPrefix(key, field.Key+".")
		})
		if i < 0 {
			return cmp.Or(at, node.Position)
		}
		name := node.Fields[i].Key
		at, node, key = node.KeyAt(name), node.Get(name), strings.TrimPrefix(key, name+".")
	}
	return at
}

// normalFlag reads a flag's name as Kubernetes does, which takes an underscore for a dash.
func normalFlag(key string) string { return strings.ReplaceAll(strings.TrimLeft(key, "-"), "_", "-") }

func (b *builder) flags(given map[string]string, node *input.Node) map[string]string {
	flags := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		name := normalFlag(key)
		if !flagName.MatchString(name) {
			b.Problem(node.KeyAt(key), "%.60q is not the name of a flag; write name: value", key)
		}
		if _, repeated := flags[name]; repeated {
			b.Problem(node.KeyAt(key), "the flag %s is given twice", name)
		}
		for _, refused := range refusedFlags {
			if refused.names.MatchString(name) {
				b.Problem(node.KeyAt(key), "the flag %s cannot be set: %s", name, refused.reason)
			}
		}
		flags[name] = given[key]
	}
	return flags
}

func (b *builder) scheduler(node *input.Node) []byte {
	documents := b.fileOrInline("scheduler", node)
	if len(documents) == 0 {
		return nil
	}
	document := documents[0]
	config, isMapping := document.Plain().(map[string]any)
	b.secrets.Learn(config)
	if !isMapping || len(documents) > 1 {
		b.Problem(node.Position, "scheduler must be one KubeSchedulerConfiguration")
		return nil
	}
	for key, want := range map[string]string{"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"} {
		if given := document.Get(key); given != nil && given.Text != want {
			b.Problem(given.Position, "the scheduler's %s must be %s", key, want)
		}
		config[key] = want
	}
	b.problems.Include(document.Position, input.CheckFields("scheduler", document, schedulerv1.KubeSchedulerConfiguration{}))
	if kubeconfig := document.Get("clientConnection", "kubeconfig"); kubeconfig != nil && kubeconfig.Text != "" {
		b.Problem(kubeconfig.Position, "leave out clientConnection.kubeconfig: scalesim connects the scheduler to its own cluster")
	}
	if extenders := document.Get("extenders"); extenders != nil {
		for _, extender := range extenders.Items {
			if url := extender.Get("urlPrefix"); url != nil {
				b.checkLoopback("an extender's urlPrefix", url.Text, url.Position)
			}
		}
	}
	data, err := json.Marshal(config)
	b.problems.Include(document.Position, err)
	return data
}
