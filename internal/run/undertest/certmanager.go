package undertest

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/controlplane/certs"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// For a binary, scalesim does cert-manager's work, with one serving certificate for all.
const certManagerGroup = "cert-manager.io"

var (
	secretKind      = schema.GroupKind{Kind: "Secret"}
	certificateKind = schema.GroupKind{Group: certManagerGroup, Kind: "Certificate"}
	tlsFiles        = []string{certs.CAFile, certs.CertFile, certs.KeyFile}
)

func (in *installation) certificates() []input.Object {
	return slices.DeleteFunc(slices.Clone(in.objects), func(object input.Object) bool { return object.GroupVersionKind().GroupKind() != certificateKind })
}

// dnsNames are those that the Certificates ask for or, if there are none, those of the webhooks.
func (install Install) dnsNames() (names []string) {
	for _, certificate := range install[0].install.certificates() {
		asked, _, _ := unstructured.NestedStringSlice(certificate.Object, "spec", "dnsNames")
		names = append(names, asked...)
	}
	if len(names) == 0 {
		for _, p := range install {
			for _, h := range p.install.served {
				names = append(names, h.serverName())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// servingCertificate is the one that all the processes of an install have.
type servingCertificate struct {
	names []string
	// dir has its files, once they exist.
	dir string
	ca  []byte
}

func (c *servingCertificate) writeTo(dir string) (ca []byte, err error) {
	if c.dir == "" {
		c.dir = dir
		c.ca, err = certs.WriteServing(dir, c.names...)
		return c.ca, err
	}
	err = os.MkdirAll(dir, 0o700)
	for _, name := range tlsFiles {
		content, readErr := os.ReadFile(filepath.Join(c.dir, name))
		err = cmp.Or(err, readErr, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return c.ca, err
}

// issueCertificates puts the files into each Certificate's Secret, which it adds if need be.
func (in *installation) issueCertificates(files map[string][]byte) error {
	for _, certificate := range in.certificates() {
		name := types.NamespacedName{Namespace: cmp.Or(certificate.GetNamespace(), in.namespace), Name: field[string](certificate.Object, "spec", "secretName")}
		if name.Name == "" {
			return errors.New(certificate.Source + ": the Certificate has no secretName")
		}
		object, found := in.find(secretKind, name)
		if !found {
			object = in.addCoreObject(secretKind.Kind, name, certificate.Source)
			object.Object["type"] = string(corev1.SecretTypeTLS)
		}
		data := field[map[string]any](object.Object, "data")
		if data == nil {
			data = map[string]any{}
		}
		for _, key := range tlsFiles {
			data[key] = base64.StdEncoding.EncodeToString(files[key])
		}
		object.Object["data"] = data
	}
	return nil
}

// actAsCertManager replaces cert-manager's objects with what it would have made of them.
func (p *Process) actAsCertManager() (err error) {
	in, files := p.install, map[string][]byte{}
	for _, name := range tlsFiles {
		if files[name], err = os.ReadFile(filepath.Join(p.runtime.CertDir, name)); err != nil {
			return err
		}
	}
	if err := in.issueCertificates(files); err != nil {
		return err
	}
	in.objects = slices.DeleteFunc(in.objects, func(object input.Object) bool { return object.GroupVersionKind().Group == certManagerGroup })
	for _, h := range in.served {
		annotations, bundle := h.object.GetAnnotations(), base64.StdEncoding.EncodeToString(p.ca)
		namespace, name, _ := strings.Cut(annotations[certManagerGroup+"/inject-ca-from-secret"], "/")
		if object, found := in.find(secretKind, types.NamespacedName{Namespace: namespace, Name: name}); found {
			h.config["caBundle"] = field[string](object.Object, "data", certs.CAFile)
		} else if annotations[certManagerGroup+"/inject-ca-from"] != "" || !in.pod.mountsCertificate() && field[string](h.config, "caBundle") == "" {
			h.config["caBundle"] = bundle
		}
	}
	return nil
}

// injectCA does what cert-manager's cainjector does with a Secret that the process fills itself.
func (p *Process) injectCA(ctx context.Context, resource schema.GroupVersionResource, live *unstructured.Unstructured) error {
	namespace, name, asks := strings.Cut(live.GetAnnotations()[certManagerGroup+"/inject-ca-from-secret"], "/")
	if !asks {
		return nil
	}
	secret, err := p.env.Client.Typed.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil || secret.Annotations[certManagerGroup+"/allow-direct-injection"] != "true" || len(secret.Data[certs.CAFile]) == 0 {
		return kube.IgnoreNotFound(err)
	}
	bundle, changed := base64.StdEncoding.EncodeToString(secret.Data[certs.CAFile]), false
	for _, h := range hooksOf(input.Object{Unstructured: live}) {
		if field[string](h.config, "caBundle") != bundle {
			h.config["caBundle"], changed = bundle, true
		}
	}
	if changed {
		_, err = p.env.Client.Dynamic.Resource(resource).Update(ctx, live, metav1.UpdateOptions{})
	}
	return err
}
