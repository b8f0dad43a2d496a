package up

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/test/e2e"
)

const labConfig = `params: {gpus: 2, size: 8}
cluster: {flags: {kube-apiserver: {default-not-ready-toleration-seconds: "77"}}}
nodes:
- {name: gpu, count: "${{ params.gpus }}", resources: {nvidia.com/gpu: "${{ params.size }}"}}
- {name: plain, count: 2}
`

func states(t *testing.T, user *e2e.User) string {
	t.Helper()
	var clusters []lifecycle.Listed
	must(t, json.Unmarshal([]byte(user.Run(t, 0, "list", "-o", "json").Out.String()), &clusters))
	var all []string
	for _, c := range clusters {
		all = append(all, c.Name+" "+c.State)
	}
	return strings.Join(all, ", ")
}

// scrape does what Prometheus would with the printed configuration, and returns each job's answer.
func scrape(t *testing.T, user *e2e.User, name string) map[string]string {
	t.Helper()
	var config struct {
		Jobs []struct {
			Name          string `json:"job_name"`
			Params        map[string][]string
			Authorization map[string]string
			TLS           map[string]string            `json:"tls_config"`
			Static        []struct{ Targets []string } `json:"static_configs"`
		} `json:"scrape_configs"`
	}
	must(t, yaml.Unmarshal([]byte(user.Run(t, 0, "prometheus", "--name", name).Out.String()), &config))
	answers := map[string]string{}
	for _, job := range config.Jobs {
		login := &rest.Config{Host: "https://" + job.Static[0].Targets[0], BearerTokenFile: job.Authorization["credentials_file"]}
		login.CAFile = job.TLS["ca_file"]
		get := func(as *rest.Config) ([]byte, error) {
			return e2e.Must(kube.New(as))(t).Typed.Discovery().RESTClient().Get().AbsPath("/metrics").Param("component", job.Params["component"][0]).DoRaw(t.Context())
		}
		answers[job.Name] = string(e2e.Must(get(login))(t))
		_, err := get(rest.AnonymousClientConfig(login))
		e2e.Equal(t, "a scrape needs the token", apierrors.IsUnauthorized(err), true)
		_, err = e2e.Must(kube.New(login))(t).Typed.CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{})
		e2e.Equal(t, "the token reads no object", apierrors.IsForbidden(err), true)
	}
	return answers
}

// accountToken waits until the cluster has filled in the Secret of that name.
func accountToken(t *testing.T, client *kube.Client) (token string) {
	t.Helper()
	e2e.Eventually(t, func() error {
		secret, err := client.Typed.CoreV1().Secrets("default").Get(t.Context(), "robot", metav1.GetOptions{})
		if err != nil || len(secret.Data["token"]) == 0 {
			return fmt.Errorf("no token yet: %w", err)
		}
		token = string(secret.Data["token"])
		return nil
	})
	return token
}

func TestAClusterIsConfiguredStoppedSavedAndRestored(t *testing.T) {
	t.Parallel()
	user, config, file := e2e.NewUser(t), e2e.Scenario(t, labConfig), filepath.Join(t.TempDir(), "lab.snapshot")
	quiet := user.Run(t, 0, "up", "--profile", "fast", "--config", config, "--pods", "20", "--quiet", "-o", "json").Says(`"nodes": 4`, `"ready": 20`)
	e2e.Equal(t, "progress is shown", strings.Contains(quiet.Err.String(), "Ready"), false)
	client := user.Client(t, "default")
	// Each subtest has its own, since a command's time is limited.
	follow := func(t *testing.T) *e2e.Command { return user.Start(t, "", "logs", "-f").Reaches("==> etcd <==") }

	t.Run("the settings hold, and a pool grows onto free addresses", func(t *testing.T) {
		e2e.Equal(t, "the flag's toleration", *e2e.ReadyPods(t, client, "")[0].Spec.Tolerations[0].TolerationSeconds, 77)
		server := user.Processes()[controlplane.APIServer].PID
		user.Run(t, 0, "up", "--config", config, "--set", "gpus=3").Says("5 nodes and 20 pods Ready")
		user.Run(t, 0, "up").Says("5 nodes and 20 pods Ready")
		e2e.Equal(t, "the API server's process", user.Processes()[controlplane.APIServer].PID, server)
		addresses := map[string]bool{}
		for _, node := range e2e.Nodes(t, client) {
			addresses[node.Status.Addresses[0].Address] = true
		}
		e2e.Equal(t, "addresses", len(addresses), 5)
		user.Run(t, 2, "up", "--config", config, "--set", "size=4").Says("pool gpu exists")
		user.Run(t, 2, "up", "--nodes", "9").Says("which of its pools")
	})
	t.Run("Prometheus can scrape each component", func(t *testing.T) {
		answers := scrape(t, user, "default")
		for job, metric := range map[string]string{
			"etcd": "etcd_mvcc_put_total", "kube-apiserver": "apiserver_request_total", "kube-controller-manager": `workqueue_adds_total{name="replicaset"`,
			"kube-scheduler": "scheduler_schedule_attempts_total", "kwok": "process_cpu_seconds_total",
		} {
			e2e.Equal(t, job+" has "+metric, strings.Contains(answers[job], metric), true)
		}
	})

	// A token that the cluster stores, copies that a user has made, and a value that only etcd's history holds.
	dir, secrets := filepath.Join(user.Home, "clusters", "default"), client.Typed.CoreV1().Secrets("default")
	e2e.Apply(t, client, `{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
  metadata: {name: robot, namespace: default, annotations: {kubernetes.io/service-account.name: default}}}`)
	token, kubeconfig := accountToken(t, client), e2e.Must(os.ReadFile(filepath.Join(dir, "kubeconfig")))(t)
	key := e2e.Must(os.ReadFile(filepath.Join(dir, "pki", "service-account.key")))(t)
	for name, data := range map[string]map[string][]byte{
		"copies": {"kubeconfig": kubeconfig, "key": key, "token": []byte(token), "encoded": []byte(base64.StdEncoding.EncodeToString(kubeconfig))},
		"mine":   {"password": []byte("the user's own")}, "past": {"password": []byte("deleted since")},
	} {
		e2e.Must(secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}, metav1.CreateOptions{}))(t)
	}
	must(t, secrets.Delete(t.Context(), "past", metav1.DeleteOptions{}))
	// Neither a start nor a restore may scale this back.
	e2e.Must(client.Typed.AppsV1().Deployments("default").Patch(t.Context(), "web-0", types.MergePatchType, []byte(`{"spec": {"replicas": 23}}`), metav1.PatchOptions{}))(t)
	e2e.Eventually(t, func() error {
		if n := len(e2e.ReadyPods(t, client, "")); n != 23 {
			return fmt.Errorf("%d pods are Ready", n)
		}
		return nil
	})
	before := versions(t, client)

	t.Run("a snapshot holds no credential and no history", func(t *testing.T) {
		user.Run(t, 0, "snapshot", "save", file).Says("Saved", "copies in /registry/secrets/default/copies\n")
		e2e.Equal(t, "others' rights", e2e.Must(os.Stat(file))(t).Mode()&0o077, fs.FileMode(0))
		content := e2e.Must(io.ReadAll(e2e.Must(gzip.NewReader(bytes.NewReader(e2e.Must(os.ReadFile(file))(t))))(t)))(t)
		e2e.Equal(t, "the user's Secret is inside", bytes.Contains(content, []byte("the user's own")), true)
		for _, text := range []string{
			client.Config.BearerToken, token[len(token)-40:], strings.Split(string(key), "\n")[1], base64.StdEncoding.EncodeToString(kubeconfig), "deleted since",
		} {
			e2e.Equal(t, text+" is inside", bytes.Contains(content, []byte(text)), false)
		}
		user.Run(t, 2, "snapshot", "save", config).Says("is not a snapshot")
		user.Run(t, 2, "snapshot", "restore", file).Says("never overwrites")
	})
	t.Run("a stopped cluster can be saved, and comes back as it was", func(t *testing.T) {
		follower := follow(t)
		user.Run(t, 0, "stop")
		user.Run(t, 0, "snapshot", "save", file)
		e2e.Equal(t, "processes", len(user.Processes()), 0)
		e2e.Equal(t, "list", states(t, user), "default stopped")
		user.Run(t, 3, "status").Says("`scalesim up` starts it again")
		user.Run(t, 0, "up").Says("5 nodes and 23 pods Ready")
		e2e.Equal(t, "objects are untouched", maps.Equal(before, versions(t, user.Client(t, "default"))), true)
		follower.Reaches("scalesim restarted the control plane")
	})
	t.Run("a damaged file leaves no cluster", func(t *testing.T) {
		whole := e2e.Must(os.ReadFile(file))(t)
		user.Start(t, string(whole[:len(whole)-3]), "snapshot", "restore", "-", "--name", "copy").Exits(2).Says("cut short")
		e2e.Equal(t, "list", states(t, user), "default running")
	})
	t.Run("a copy has the same objects, and credentials of its own", func(t *testing.T) {
		user.Run(t, 0, "snapshot", "restore", file, "--name", "copy", "--profile", "turbo").Says("5 nodes and 23 pods Ready")
		copied := user.Client(t, "copy")
		e2e.Equal(t, "objects are the same", maps.Equal(before, versions(t, copied)), true)
		user.Run(t, 0, "status", "--name", "copy").Says("5 of 5 Ready", "23 of 23 Ready")
		for given, works := range map[string]bool{token: false, accountToken(t, copied): true} {
			login := rest.AnonymousClientConfig(copied.Config)
			login.BearerToken = given
			_, err := e2e.Must(kube.New(login))(t).Typed.Discovery().ServerVersion()
			e2e.Equal(t, "the token works", err == nil, works)
		}
		user.Run(t, 0, "up", "--name", "copy", "--pods", "30").Says("5 nodes and 30 pods Ready")
		e2e.Equal(t, "Ready pods", len(e2e.ReadyPods(t, copied, "")), 30)
		answers := scrape(t, user, "copy")
		e2e.Equal(t, "turbo's metrics", strings.Contains(answers[controlplane.Host], "scheduler_schedule_attempts_total") && strings.Contains(answers["etcd"], "etcd_mvcc_put_total"), true)
	})
	t.Run("down --all needs no record, and ends logs -f", func(t *testing.T) {
		follower := follow(t)
		must(t, os.WriteFile(filepath.Join(dir, "cluster.json"), []byte("{"), 0o600))
		e2e.Equal(t, "list", states(t, user), "copy running, default unreadable")
		user.Run(t, 0, "down", "--all").Says(`"copy" is removed`, `"default" is removed`)
		user.HasNoState(t)
		follower.Exits(0)
	})
}

// The sample is kept as a scalesim of that format saved it.
func TestSnapshotVersion1IsRestored(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	user.Run(t, 0, "snapshot", "restore", e2e.Must(filepath.Abs("testdata/v1.snapshot"))(t)).Says("3 nodes and 4 pods Ready")
	status(t, user, 0)
	// Its pools are read whole, or this would be refused or would replace nodes.
	before := versions(t, user.Client(t, "default"))
	user.Run(t, 0, "up", "--config", e2e.Must(filepath.Abs("testdata/v1-snapshot.yaml"))(t)).Says("3 nodes and 4 pods Ready")
	e2e.Equal(t, "objects are untouched", maps.Equal(before, versions(t, user.Client(t, "default"))), true)
}
