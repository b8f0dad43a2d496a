package install_test

import (
	"context"
	"log"
	"os"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/install"
	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
)

var config *rest.Config

func TestMain(m *testing.M) {
	if testcluster.Short() {
		m.Run()
		return
	}
	c, err := testcluster.Start(context.Background(), controlplane.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	config = c.Config
	code := m.Run()
	if err := c.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func TestInstallAgainBeforeAndAfterItsContextEnds(t *testing.T) {
	testcluster.SkipIfShort(t)
	options := install.Options{Name: "again"}
	first, cancel := context.WithCancel(t.Context())
	defer cancel()
	for range 2 {
		if err := install.Install(first, config, options); err != nil {
			t.Fatal(err)
		}
	}
	cancel()
	if err := install.Install(t.Context(), config, options); err != nil {
		t.Fatal(err)
	}
	if err := install.Uninstall(t.Context(), config, options); err != nil {
		t.Fatal(err)
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	testcluster.SkipIfShort(t)
	for want, options := range map[string]install.Options{
		"hold no Stage":               {Stages: []byte{}},
		"spec.selector":               {Stages: []byte("{apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: s}, spec: {resourceRef: {kind: Pod}}}")},
		"Stages:":                     {Stages: []byte("kind: [\n")},
		"no CustomResourceDefinition": {KWOKManifest: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: x}}")},
		`the owner "not a label!"`:    {Name: "not a label!"},
	} {
		if err := install.Install(t.Context(), config, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestDoesNotLinkTheControlPlane(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for dependency := range strings.Lines(string(out)) {
		if strings.HasPrefix(dependency, "k8s.io/kubernetes/") || strings.HasPrefix(dependency, "go.etcd.io/") {
			t.Errorf("imports %s", dependency)
		}
	}
}
