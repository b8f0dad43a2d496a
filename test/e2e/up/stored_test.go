package up

import (
	"archive/zip"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/test/e2e"
)

// The sample is the record and the etcd 3.6 data of a killed cluster, made by 4a29886 with
// `up --kubernetes-version 1.33 --nodes 3 --pods 7` and a ConfigMap. It has no keys.
func TestAStoredClusterOfKubernetes133OpensWhole(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	sample := e2e.Must(zip.OpenReader("testdata/cluster-v1-kubernetes-1.33.zip"))(t)
	defer sample.Close()
	e2e.Equal(t, "error", os.CopyFS(filepath.Join(user.Home, "clusters", "default"), sample), nil)

	user.Run(t, 0, "up", "--profile", "turbo").Says("Kubernetes 1.34, emulated", "3 nodes and 7 pods Ready")
	core := user.Client(t, "default").Typed.CoreV1()
	e2e.Equal(t, "the ConfigMap's value", e2e.Must(core.ConfigMaps("default").Get(t.Context(), "kept", metav1.GetOptions{}))(t).Data["a"], "b")
	pod := e2e.Must(core.Pods("default").Get(t.Context(), "web-0-f8f444b4-bzpsk", metav1.GetOptions{}))(t)
	e2e.Equal(t, "a pod's UID", pod.UID, "7a5b48f0-c367-4f4c-8bb0-a3b69af6b92b")

	// It was made with one family of addresses.
	e2e.Eventually(t, func() error {
		_, err := core.Services("default").Create(t.Context(), &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: "both"},
			Spec:       corev1.ServiceSpec{IPFamilyPolicy: new(corev1.IPFamilyPolicyRequireDualStack), Ports: []corev1.ServicePort{{Port: 80}}},
		}, metav1.CreateOptions{})
		return err
	})
}
