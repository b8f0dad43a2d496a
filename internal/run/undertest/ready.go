package undertest

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
)

// attemptTimeout keeps one request that hangs from using up the start timeout.
const attemptTimeout = 10 * time.Second

// ErrNotReady says that a process runs, but its start timeout has passed.
var ErrNotReady = errors.New("not ready")

func (p *Process) startTimeout() time.Duration { return cmp.Or(p.spec.StartTimeout, time.Minute) }

// awaitReady waits for the ready URL or the container's probe, and then for each webhook.
func (p *Process) awaitReady(ctx context.Context) error {
	late := fmt.Errorf("%w after %s", ErrNotReady, p.startTimeout())
	ctx, cancel := context.WithTimeoutCause(ctx, p.startTimeout(), late)
	defer cancel()
	await := func(check func(context.Context) error) error {
		return kube.RetryWhile(ctx, 0, func(err error) bool { return !errors.Is(err, errNotLoopback) }, func() error {
			ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
			defer cancel()
			return check(ctx)
		})
	}
	var err error
	if p.launch.ReadyURL != "" {
		err = await(func(ctx context.Context) error {
			_, err := p.get(ctx, p.launch.ReadyURL)
			return err
		})
	} else if p.standIn != nil {
		err = await(func(ctx context.Context) error {
			if err := p.checkProbe(ctx, p.install.pod.probe()); err != nil {
				return fmt.Errorf("its probe: %w", err)
			}
			return nil
		})
	}
	for _, h := range p.install.served {
		if err == nil && !h.unused {
			err = await(func(ctx context.Context) error { return p.checkWebhook(ctx, h) })
		}
	}
	if errors.Is(err, late) {
		return fmt.Errorf("%w%s", err, p.evidence())
	}
	return err
}

// checkProbe judges as a kubelet does, except that an open port is enough for a gRPC probe.
func (p *Process) checkProbe(ctx context.Context, probe *corev1.Probe) error {
	port, err := p.install.pod.probePort(probe)
	if port == 0 {
		return err
	}
	get := probe.HTTPGet
	if get == nil {
		connection, err := p.Dial(ctx, port)
		if err != nil {
			return err
		}
		return connection.Close()
	}
	address := strings.ToLower(string(cmp.Or(get.Scheme, "HTTP"))) + "://" + loopbackAddress(port) + "/" + strings.TrimPrefix(get.Path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	for _, header := range get.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = request.Header.Get("Host")
	response, err := loopbackClient(&tls.Config{InsecureSkipVerify: true}, p.dialAddress).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s answers %s", address, response.Status)
	}
	return nil
}

// checkWebhook posts an empty body, which a handler refuses before it acts.
// Any answer from one shows that the path is served.
func (p *Process) checkWebhook(ctx context.Context, h hook) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.webhookURL(h), http.NoBody)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	config, ca, wanted := &tls.Config{RootCAs: x509.NewCertPool()}, p.ca, "the certificate in ${{ process.certDir }}"
	if p.keepsServices() {
		config.ServerName, wanted = h.serverName(), "a certificate for "+h.serverName()+" that its caBundle vouches for"
		if ca, err = p.liveBundle(ctx, h); err != nil {
			return err
		}
	} else if p.standIn != nil {
		wanted = "scalesim's certificate, as it must be on an existing cluster"
	}
	config.RootCAs.AppendCertsFromPEM(ca)
	response, err := loopbackClient(config, (&net.Dialer{}).DialContext).Do(request)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%s is not served with %s: %w", h, wanted, err)
	}
	if err != nil {
		return fmt.Errorf("%s does not answer: %w", h, err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusServiceUnavailable {
		return fmt.Errorf("%s is not served: %s answers %s", h, request.URL, response.Status)
	}
	return nil
}

// evidence is what the log says about a process that is alive but not ready.
func (p *Process) evidence() string {
	var text strings.Builder
	for _, denial := range p.Denials() {
		text.WriteString("\n  " + denial)
	}
	return text.String() + proc.QuoteTail("\n  its log", proc.LogTail(p.env.Dir, p.spec.Name))
}
