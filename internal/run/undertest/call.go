package undertest

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
)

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
