package undertest

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/cluster/proc"
	"github.com/scalesim/scalesim/internal/kube"
)

// attemptTimeout keeps one request that hangs from using up the start timeout.
const attemptTimeout = 10 * time.Second

func (p *Process) startTimeout() time.Duration { return cmp.Or(p.spec.StartTimeout, time.Minute) }

// awaitReady waits for the ready URL, and then for each webhook.
func (p *Process) awaitReady(ctx context.Context) error {
	late := fmt.Errorf("not ready after %s", p.startTimeout())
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

// checkWebhook posts an empty body, which a handler refuses before it acts.
// Any answer from one shows that the path is served.
func (p *Process) checkWebhook(ctx context.Context, h hook) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.webhookURL(h), http.NoBody)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(p.ca)
	response, err := loopbackClient(&tls.Config{RootCAs: roots}).Do(request)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%s is not served with the certificate in ${{ process.certDir }}: %w", h, err)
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
	if tail := proc.LogTail(p.env.Dir, p.spec.Name); tail != "" {
		text.WriteString("\n  its log ends:\n    " + strings.ReplaceAll(tail, "\n", "\n    "))
	}
	return text.String()
}
