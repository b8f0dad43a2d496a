package controlplane

import (
	"fmt"
	"path/filepath"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/controlplane/certs"
)

// ScrapeParam names the component whose metrics the API server's /metrics is to answer with.
const ScrapeParam = "component"

// MetricsSocket is where a component's process serves its metrics to the API server.
func MetricsSocket(component string) string {
	if component == Etcd {
		return etcdSocket
	}
	return "run/" + component + ".metrics"
}

const (
	// scrapeUser is in the group that Kubernetes lets read metrics and health, and no object.
	scrapeUser, scrapeGroup = "scalesim:prometheus", "system:monitoring"
	scrapeTokenFile         = pkiDir + "/prometheus.token"
)

type scrapeConfig struct {
	Job           string              `json:"job_name"`
	Interval      string              `json:"scrape_interval"`
	Scheme        string              `json:"scheme"`
	Params        map[string][]string `json:"params"`
	Authorization struct {
		File string `json:"credentials_file"`
	} `json:"authorization"`
	TLS struct {
		CAFile string `json:"ca_file"`
	} `json:"tls_config"`
	Targets []scrapeTargets `json:"static_configs"`
}

type scrapeTargets struct {
	Addresses []string          `json:"targets"`
	Labels    map[string]string `json:"labels"`
}

// PrometheusConfig has a job for each process's metrics. It names the token and the
// certificate by their files, which Prometheus reads anew after a restart has replaced them.
func (c *Cluster) PrometheusConfig() ([]byte, error) {
	// In one process, all but etcd share one set of metrics.
	components := []string{Etcd, Host}
	if !c.Settings.OneProcess() {
		components = slices.Concat(ControlPlane, []string{KWOK}, c.Components())
		slices.Sort(components)
	}
	var jobs []scrapeConfig
	for _, name := range slices.Compact(components) {
		if name != Host && !slices.Contains(ControlPlane, name) && name != KWOK && !exists(filepath.Join(c.Dir, KWOKConfigFile(name))) {
			continue // a process under test
		}
		job := scrapeConfig{Job: name, Interval: "5s", Scheme: "https", Params: map[string][]string{ScrapeParam: {name}}}
		job.Authorization.File, job.TLS.CAFile = filepath.Join(c.Dir, scrapeTokenFile), filepath.Join(c.Dir, pkiDir, certs.CAFile)
		job.Targets = []scrapeTargets{{Addresses: []string{fmt.Sprintf("127.0.0.1:%d", c.Port)}, Labels: map[string]string{"cluster": c.Name}}}
		jobs = append(jobs, job)
	}
	return yaml.Marshal(map[string][]scrapeConfig{"scrape_configs": jobs})
}
