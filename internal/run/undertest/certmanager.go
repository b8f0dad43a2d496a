package undertest

import (
	"cmp"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/controlplane/certs"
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
func (in *installation) dnsNames() (names []string) {
	for _, certificate := range in.certificates() {
		asked, _, _ := unstructured.NestedStringSlice(certificate.Object, "spec", "dnsNames")
		names = append(names, asked...)
	}
	if len(names) == 0 {
		for _, h := range in.served {
			names = append(names, h.serverName())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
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
