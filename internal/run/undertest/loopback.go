package undertest

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// maxResponseBytes is far above any metrics page or profile.
const maxResponseBytes = 256 << 20

var errNotLoopback = errors.New("a process is reached only on loopback")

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
	if !input.IsLoopback(host) {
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

type statusError int

func (e statusError) Error() string { return fmt.Sprint(int(e), " ", http.StatusText(int(e))) }

// call is a GET that has been sent, on a connection of its own.
type call struct {
	conn    net.Conn
	request *http.Request
}

// call reaches only the loopback that the process sees, and follows no redirect.
// It accepts any certificate: these servers usually make up their own.
func (p *Process) call(ctx context.Context, address, token string) (*call, error) {
	request, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	conn, err := p.dialAddress(ctx, "tcp", hostAndPort(request.URL))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c := &call{conn, request}
	if request.URL.Scheme == "https" {
		c.conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
	}
	if err := request.Write(c.conn); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

func hostAndPort(address *url.URL) string {
	return net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), map[string]string{"http": "80"}[address.Scheme], "443"))
}

// answer reads the page and closes the connection.
func (c *call) answer(ctx context.Context) ([]byte, error) {
	defer c.conn.Close()
	defer context.AfterFunc(ctx, func() { _ = c.conn.Close() })()
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(c.conn, maxResponseBytes)), c.request)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", c.request.URL, cmp.Or(ctx.Err(), err))
	}
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s answers %w", c.request.URL, statusError(response.StatusCode))
	}
	page, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", c.request.URL, cmp.Or(ctx.Err(), err))
	}
	return page, nil
}
