package undertest

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/scalesim/scalesim/internal/controlplane/certs"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

const (
	probeWebhook = "probe.webhooks.scalesim"
	probeLabel   = "scalesim/webhook-probe"
)

// probeAdmission returns once the API server calls the webhooks applied so far.
//
// Nothing in the API says when that is. But the server learns of each kind of
// configuration in order, so scalesim adds a webhook of its own to both kinds,
// for one made-up object, and sends dry runs of that object until both are called.
func (p *Process) probeAdmission(ctx context.Context) error {
	if !slices.ContainsFunc(p.install.served, func(h hook) bool { return !h.unused }) {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.startTimeout(),
		fmt.Errorf("the API server had not picked up its webhooks after %s", p.startTimeout()))
	defer cancel()
	called := map[string]*atomic.Bool{mutatingKind: {}, validatingKind: {}}
	server, err := serveProbe(p.runtime.CertDir, called)
	if err != nil {
		return err
	}
	defer server.Close()

	// Mutating webhooks run in order of name, and a refusal ends the chain.
	name := "0-scalesim-probe-" + rand.String(8)
	defer p.removeProbe(ctx, name)
	var configurations []input.Object
	for kind := range called {
		configuration, err := probeConfiguration(kind, name, "https://"+server.Addr+"/"+kind, p.ca)
		if err != nil {
			return err
		}
		configurations = append(configurations, configuration)
	}
	if err := p.env.Apply(ctx, configurations); err != nil {
		return err
	}
	unreachable := func(err error) bool { return strings.Contains(err.Error(), `failed calling webhook "`+probeWebhook) }
	err = kube.RetryWhile(ctx, 0, func(err error) bool { return p.env.Embedded || !unreachable(err) }, func() error {
		_, err := p.env.Client.Typed.CoreV1().PodTemplates(metav1.NamespaceDefault).
			Create(ctx, probeObject(name), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		switch {
		case called[mutatingKind].Load() && called[validatingKind].Load():
			return nil
		case err == nil:
			return errors.New("a dry run passed without calling them")
		}
		return err
	})
	if err != nil && !p.env.Embedded && unreachable(err) {
		return fmt.Errorf("the API server cannot call webhooks on this machine's loopback: %s: %w", unreachableAdvice, err)
	}
	return err
}

// serveProbe allows every request, and notes which paths were called.
func serveProbe(certDir string, called map[string]*atomic.Bool) (*http.Server, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(certDir, certs.CertFile), filepath.Join(certDir, certs.KeyFile))
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", loopbackAddress(0))
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	for path, flag := range called {
		mux.HandleFunc("/"+path, func(w http.ResponseWriter, r *http.Request) {
			var review reviewv1.AdmissionReview
			if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
				http.Error(w, "not an AdmissionReview", http.StatusBadRequest)
				return
			}
			flag.Store(true)
			review.Request, review.Response = nil, &reviewv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(review) // fails only if the API server has hung up
		})
	}
	server := &http.Server{Addr: listener.Addr().String(), Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() {
		_ = server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}}))
	}()
	return server, nil
}

// probeConfiguration serves for both kinds, which share the fields it sets.
func probeConfiguration(kind, name, url string, ca []byte) (input.Object, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&admissionv1.ValidatingWebhookConfiguration{
		TypeMeta:   metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: kind},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name:                    probeWebhook,
			ClientConfig:            admissionv1.WebhookClientConfig{URL: &url, CABundle: ca},
			ObjectSelector:          &metav1.LabelSelector{MatchLabels: map[string]string{probeLabel: name}},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"podtemplates"}},
			}},
		}},
	})
	return input.Object{Unstructured: &unstructured.Unstructured{Object: content}}, err
}

// probeObject is of a kind that users' webhooks rarely match.
func probeObject(name string) *corev1.PodTemplate {
	return &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{probeLabel: name}},
		Template:   corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}}},
	}
}

// removeProbe may fail: the probe matches nothing else, and is the run's to clean up.
func (p *Process) removeProbe(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	for _, resource := range admissionResources {
		_ = p.env.Client.Dynamic.Resource(resource).Delete(ctx, name, metav1.DeleteOptions{})
	}
}
