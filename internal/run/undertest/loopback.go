package undertest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strconv"
)

// maxResponseBytes is far above any metrics page or profile.
const maxResponseBytes = 256 << 20

var errNotLoopback = errors.New("a process is reached only on loopback")

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// Dial connects to a TCP port on the loopback that the process sees.
func (p *Process) Dial(ctx context.Context, port int) (net.Conn, error) {
	child := p.current()
	if child == nil {
		return nil, errors.New("it has not started")
	}
	return child.Dial(ctx, port)
}

// Listening lists, in order, the TCP ports that the process listens on, as Dial takes them.
func (p *Process) Listening() []int { return p.current().Listening() }

// Ports gives, by name, the ports of this machine's loopback at which other programs reach the process.
func (p *Process) Ports() map[string]int { return maps.Clone(p.runtime.Ports) }

// dialAddress takes a loopback address as the process sees it.
func (p *Process) dialAddress(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address)
	if !isLoopback(host) {
		return nil, errNotLoopback
	}
	if number, err := strconv.ParseUint(port, 10, 16); err == nil && p.standIn != nil && p.standIn.ownNetwork {
		return p.Dial(ctx, int(number))
	}
	return (&net.Dialer{}).DialContext(ctx, network, address)
}

// loopbackClient uses no proxy and follows no redirect. It keeps no connection,
// which a restart would leave dead.
func loopbackClient(config *tls.Config, dial func(ctx context.Context, network, address string) (net.Conn, error)) *http.Client {
	return &http.Client{
		Transport:     &http.Transport{DialContext: dial, TLSClientConfig: config, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// get reads one of the process's pages. Over HTTPS it sends the account's token,
// and accepts any certificate: metrics servers usually make up their own.
func (p *Process) get(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	secure := request.URL.Scheme == "https"
	if secure {
		request.Header.Set("Authorization", "Bearer "+p.token)
	}
	response, err := loopbackClient(&tls.Config{InsecureSkipVerify: true}, p.dialAddress).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch {
	case secure && response.StatusCode == http.StatusForbidden:
		return nil, fmt.Errorf("%s answers %s: bind its ServiceAccount %s to a ClusterRole that may get the non-resource URL %s",
			address, response.Status, p.install.account, request.URL.Path)
	case response.StatusCode/100 != 2:
		return nil, fmt.Errorf("%s answers %s", address, response.Status)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxResponseBytes))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", address, err)
	}
	return body, nil
}
