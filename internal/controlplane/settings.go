package controlplane

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane/certs"
)

// The components of the embedded control plane.
const (
	Etcd              = "etcd"
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
)

// KWOK is the component that a local KWOK controller runs as.
const KWOK = "kwok"

// ControlPlane lists the components in the order they depend on each other.
var ControlPlane = []string{Etcd, APIServer, ControllerManager, Scheduler}

// The profiles. docs/performance.md lists every difference between them.
const (
	Fast  = "fast"
	Stock = "stock"
	Turbo = "turbo"
)

// SkipsWork reports whether the profile leaves out work that nobody can observe.
func (s Settings) SkipsWork() bool { return s.Profile == Fast || s.Profile == Turbo }

// OneProcess reports whether every component runs in the Host.
func (s Settings) OneProcess() bool { return s.Profile == Turbo }

// Settings configures an embedded control plane.
type Settings struct {
	Profile      string          `json:"profile"`
	FeatureGates map[string]bool `json:"featureGates,omitempty"`
	APIGroups    map[string]bool `json:"apiGroups,omitempty"`
	// Flags holds extra flags, without dashes, by component.
	Flags map[string]map[string]string `json:"flags,omitempty"`
	// Dir is the absolute folder that the paths in Flags are relative to.
	Dir string `json:"dir,omitempty"`
	// Scheduler is a KubeSchedulerConfiguration that replaces the profile's.
	Scheduler json.RawMessage `json:"scheduler,omitempty"`
	// NodeGracePeriod is zero for defaultGracePeriod.
	NodeGracePeriod   time.Duration  `json:"nodeGracePeriod,omitempty"`
	DefaultToleration *time.Duration `json:"defaultToleration,omitempty"`
	// KubernetesVersion is the minor release to act as, such as "1.34". Empty is the one that is linked.
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
	// Events keeps the control plane's Normal events at any size, and has a kubelet's written.
	Events bool `json:"events,omitempty"`
	// OwnsAllNodes gives the cluster's owner the nodes that others create for KWOK.
	// They become Ready after NodeStartDelay.
	OwnsAllNodes   bool          `json:"ownsAllNodes,omitempty"`
	NodeStartDelay time.Duration `json:"nodeStartDelay,omitempty"`
}

// defaultGracePeriod is long, and leases with it, because heartbeats are most
// of an idle fleet's cost and a busy machine delays them into false outages.
const defaultGracePeriod = 10 * time.Minute

// GracePeriod is how long a silent node stays Ready. It heeds upstream's own flag, which the leases must keep up with.
func (s Settings) GracePeriod() time.Duration {
	flag, _ := time.ParseDuration(s.Flags[ControllerManager]["node-monitor-grace-period"]) // zero if there is none
	return cmp.Or(flag, s.NodeGracePeriod, defaultGracePeriod)
}

// LeaseSeconds is the node lease duration. KWOK renews four times in it, so
// three renewals can be late before a node flaps.
func (s Settings) LeaseSeconds() int { return max(1, int(s.GracePeriod().Seconds())) }

// Files and sockets, relative to the state directory, where components run.
// A relative socket keeps clear of the limit on a socket path's length.
const (
	// EtcdURL is a Unix socket, which the directory's permissions protect.
	EtcdURL = "unix://etcd.sock:0"
	// EtcdData is etcd's directory.
	EtcdData = "etcd"
	// EtcdUnused exists from a cluster's creation until just before its first write.
	// Only then may etcd start on no data, or on the database that a restore has put into this file.
	EtcdUnused = "etcd.unused"
	// EtcdReady appears once etcd has checked its data and takes writes.
	EtcdReady = "run/etcd.ready"
	// SchedulerReady appears once the scheduler's caches are full.
	SchedulerReady = "run/kube-scheduler.ready"

	etcdSocket          = "etcd.sock:0"
	pkiDir              = "pki"
	serviceAccountKey   = pkiDir + "/service-account.key"
	tokenFile           = pkiDir + "/tokens.csv"
	schedulerConfigFile = "scheduler.json"
)

// EtcdQuotaVariable sets the most that etcd stores.
const EtcdQuotaVariable = "SCALESIM_ETCD_QUOTA_BYTES"

// EtcdQuota is by default four times etcd's own. A full etcd refuses even deletes.
func EtcdQuota() (int64, error) {
	text := os.Getenv(EtcdQuotaVariable)
	if text == "" {
		return 8 << 30, nil
	}
	quota, err := strconv.ParseInt(text, 10, 64)
	if err != nil || quota <= 0 {
		return 0, fmt.Errorf("%s is %.40q and must be a number of bytes, such as 16000000000", EtcdQuotaVariable, text)
	}
	return quota, nil
}

// ComponentKubeconfig is a control-plane component's own kubeconfig.
func ComponentKubeconfig(component string) string { return pkiDir + "/" + component + ".kubeconfig" }

// unlimited stands in for "no client rate limit" where a flag needs a number.
const unlimited = 100000

// Args is a component's command line after its name and profile.
func (s Settings) Args(component string) []string {
	var flags map[string]string
	switch component {
	case APIServer:
		flags = s.apiServerFlags()
	case ControllerManager:
		flags = s.controllerManagerFlags()
	case Scheduler:
		flags = map[string]string{"config": schedulerConfigFile, "secure-port": "0"}
	default:
		return nil
	}
	// These hold for a whole process, so in a host the API server sets them for all.
	if !s.OneProcess() || component == APIServer {
		if gates := s.gates(component); len(gates) > 0 {
			flags["feature-gates"] = switches(gates)
		}
		if s.Emulates() {
			flags[EmulationFlag] = s.Release()
		}
	}
	for name, value := range s.Flags[component] {
		flags[name], _ = s.FileOf(name, value)
	}
	if component == APIServer && flags[EmulationFlag] != "" {
		flags[EmulationFlag] = s.Release() // a stored cluster's may be too old
	}
	var args []string
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		args = append(args, "--"+name+"="+flags[name])
	}
	return args
}

// The components' flags that name a file to read, and those that name a place to write.
var (
	inputFlags  = regexp.MustCompile(`-(file|filepath-.*|manifest|config)$|^kubelet-(certificate-authority|client-certificate|client-key)$`)
	outputFlags = regexp.MustCompile(`^audit-log-path$|-dir$`)
)

// FileOf resolves the value of a flag that is a path, since components run in the state directory. Any other stays as it is.
func (s Settings) FileOf(flag, value string) (resolved string, isRead bool) {
	if value == "" || value == "-" {
		return value, false
	}
	isRead = inputFlags.MatchString(flag)
	if (isRead || outputFlags.MatchString(flag)) && !filepath.IsAbs(value) {
		value = filepath.Join(s.Dir, value)
	}
	return value, isRead
}

// RelativeTo sets Dir if a flag depends on it. Otherwise the same settings from two folders stay the same.
func (s Settings) RelativeTo(dir string) Settings {
	s.Dir = dir
	for _, flags := range s.Flags {
		for name, value := range flags {
			if resolved, _ := s.FileOf(name, value); resolved != value {
				return s
			}
		}
	}
	s.Dir = ""
	return s
}

// AdmissionPluginMetric times each admission plugin.
const AdmissionPluginMetric = "apiserver_admission_controller_admission_duration_seconds"

// costlyMetrics are histograms of the API server's insides, most of which take several
// observations for each request. Those of whole requests, of webhooks and of etcd stay.
var costlyMetrics = []string{
	AdmissionPluginMetric, "apiserver_admission_step_admission_duration_seconds",
	"apiserver_admission_step_admission_duration_seconds_summary", "apiserver_request_filter_duration_seconds",
	"apiserver_request_timestamp_comparison_time", "apiserver_request_body_size_bytes", "apiserver_response_sizes",
	"apiserver_watch_events_sizes", "authentication_duration_seconds", "authorization_duration_seconds",
}

func (s Settings) apiServerFlags() map[string]string {
	flags := map[string]string{
		"etcd-servers":                     EtcdURL,
		"etcd-compaction-interval":         "1m",
		"tls-cert-file":                    pkiDir + "/" + certs.CertFile,
		"tls-private-key-file":             pkiDir + "/" + certs.KeyFile,
		"client-ca-file":                   pkiDir + "/" + certs.CAFile,
		"token-auth-file":                  tokenFile,
		"anonymous-auth":                   "false",
		"authorization-mode":               "RBAC",
		"service-account-issuer":           "https://kubernetes.default.svc",
		"service-account-key-file":         serviceAccountKey,
		"service-account-signing-key-file": serviceAccountKey,
		"service-cluster-ip-range":         "172.30.0.0/16,fd00:172:30::/112",
		"bind-address":                     "127.0.0.1",
		"advertise-address":                "127.0.0.1",
		"endpoint-reconciler-type":         "none",
		"allow-privileged":                 "true",
		"enable-priority-and-fairness":     "false",
	}
	// Priority and Fairness shares these out, so it needs upstream's.
	if fair, _ := strconv.ParseBool(s.Flags[APIServer]["enable-priority-and-fairness"]); !fair {
		flags["max-requests-inflight"], flags["max-mutating-requests-inflight"] = "0", "0"
	}
	if s.SkipsWork() {
		flags["disabled-metrics"] = strings.Join(costlyMetrics, ",")
	}
	if groups := s.Groups(); len(groups) > 0 {
		flags["runtime-config"] = switches(groups)
	}
	if s.DefaultToleration != nil {
		seconds := strconv.Itoa(int(math.Ceil(s.DefaultToleration.Seconds())))
		flags["default-not-ready-toleration-seconds"] = seconds
		flags["default-unreachable-toleration-seconds"] = seconds
	}
	return flags
}

func (s Settings) controllerManagerFlags() map[string]string {
	grace := s.GracePeriod()
	flags := map[string]string{
		"kubeconfig":                ComponentKubeconfig(ControllerManager),
		"root-ca-file":              pkiDir + "/" + certs.CAFile,
		"secure-port":               "0",
		"leader-elect":              "false",
		"node-monitor-grace-period": grace.String(),
		"node-monitor-period":       min(grace/10, 30*time.Second).String(),
		// The default is a directory under /usr that the controller tries to create.
		"flex-volume-plugin-dir":           "run/flexvolume",
		"service-account-private-key-file": serviceAccountKey,
		// A claim that comes just before its static volume is Available waits this
		// long. Upstream's 15 seconds would pass for a dead end.
		"pvclaimbinder-sync-period": "2s",
	}
	if !s.limitsManager() {
		flags["kube-api-qps"], flags["kube-api-burst"] = strconv.Itoa(unlimited), strconv.Itoa(unlimited)
	}
	if s.NodeGracePeriod != 0 {
		// Upstream taints one silent node every ten seconds, and none in a small
		// cluster that has lost most of a zone: an outage would never play out.
		flags["node-eviction-rate"] = strconv.Itoa(unlimited)
		flags["secondary-node-eviction-rate"] = strconv.Itoa(unlimited)
		flags["large-cluster-size-threshold"] = "0"
	}
	if s.NodeStartDelay != 0 {
		// A node that has started keeps its NoExecute taint until the controller's next look.
		flags["node-monitor-period"] = min(grace/10, time.Second).String()
	}
	if s.SkipsWork() {
		// It rewrites every node as the fleet grows, with a hint that only a kubelet reads.
		flags["controllers"] = "*,-ttl-controller"
	}
	return flags
}

// limitsManager reports whether the user has set either half of the controller manager's rate limit.
// The other is then upstream's, since an unlimited one would undo it.
func (s Settings) limitsManager() bool {
	return s.Flags[ControllerManager]["kube-api-qps"]+s.Flags[ControllerManager]["kube-api-burst"] != ""
}

// Describe lists, for a result, the settings that bear on its timings.
func (s Settings) Describe() map[string]string {
	settings := map[string]string{"clientRateLimits": "lifted", "nodeGracePeriod": s.GracePeriod().String()}
	if _, limited := s.schedulerConnection(); limited || s.limitsManager() {
		settings["clientRateLimits"] = "the scenario's"
	}
	if s.NodeGracePeriod != 0 {
		settings["nodeEvictionRate"] = "unlimited"
	}
	if s.DefaultToleration != nil {
		settings["defaultToleration"] = s.DefaultToleration.String()
	}
	if s.NodeStartDelay != 0 {
		settings["nodeStartDelay"] = s.NodeStartDelay.String()
	}
	if s.Emulates() {
		settings["emulatedVersion"] = s.Release()
	}
	if s.Events {
		settings["events"] = "kept"
	}
	if len(s.FeatureGates) > 0 {
		settings["featureGates"] = switches(s.FeatureGates)
	}
	if len(s.APIGroups) > 0 {
		settings["apiGroups"] = switches(s.APIGroups)
	}
	if len(s.Scheduler) > 0 {
		settings["scheduler"] = string(s.Scheduler)
	}
	for component, flags := range s.Flags {
		for name, value := range flags {
			settings[component+" --"+name] = value
		}
	}
	return settings
}

// Suspects names the settings that can have caused a failure, by their keys in a scenario.
// They are those that its text quotes, or else those of the component that it begins with, or else all.
func (s Settings) Suspects(failure string) []string {
	var quoted, ofComponent, all []string
	add := func(key, component string, signs ...string) {
		key = "cluster." + key
		all = append(all, key)
		if strings.HasPrefix(failure, component) {
			ofComponent = append(ofComponent, key)
		}
		// A value as short as "false" turns up in any log.
		if slices.ContainsFunc(signs, func(sign string) bool { return len(sign) > len("false") && strings.Contains(failure, sign) }) {
			quoted = append(quoted, key)
		}
	}
	for component, flags := range s.Flags {
		for name, value := range flags {
			add("flags."+component+"."+name, component, "--"+name, value)
		}
	}
	for name := range s.FeatureGates {
		add("featureGates."+name, "", name)
	}
	for name := range s.APIGroups {
		add("apiGroups."+name, "", name)
	}
	if len(s.Scheduler) > 0 {
		add("scheduler", Scheduler)
	}
	for _, suspects := range [][]string{quoted, ofComponent, all} {
		if len(suspects) > 0 {
			slices.Sort(suspects)
			return suspects
		}
	}
	return nil
}
