package web

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/topology"
)

const maxRedirects = 5

// target is the settings that say whom a Feed or a Webhook calls.
type target struct {
	url     topology.Secret
	headers map[string]topology.Secret
	tls     *tlsconfig.Settings
}

func (t target) check() error {
	if t.url.IsZero() {
		return setting.Errorf("url", "a URL is required")
	}
	err := t.url.Check()
	if err == nil && t.url.Text != "" {
		_, err = parseURL(t.url.Text)
	}
	if err != nil {
		return setting.Wrap("url", err)
	}
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(t.headers)) {
		value, canonical := t.headers[name], http.CanonicalHeaderKey(name)
		switch err := cmp.Or(value.Check(), checkHeaderValue(value.Text)); {
		case !httpguts.ValidHeaderFieldName(name): // It may be a whole header, with its secret.
			return setting.Errorf("headers", "a name is empty, or has a space, a colon or the like; write NAME: VALUE")
		case seen[canonical]:
			return setting.Errorf("headers."+name, "the header is given twice")
		case canonical == "Content-Length" || canonical == "Transfer-Encoding" || canonical == "Accept-Encoding":
			return setting.Errorf("headers."+name, "Gale sets this header itself")
		case err != nil:
			return setting.Wrap("headers."+name, err)
		}
		seen[canonical] = true
	}
	return t.tls.Check()
}

func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("it is not a valid URL that starts with http:// or https://")
	}
	return u, nil
}

func checkHeaderValue(value string) error {
	if !httpguts.ValidHeaderFieldValue(value) {
		return errors.New("its value has a line break or another control character")
	}
	return nil
}

// client calls a target. It words its errors itself, since those of net/http quote the URL, and a server's may quote
// anything that it was sent.
type client struct {
	url       *url.URL
	secrets   http.Header
	transport *http.Transport
}

func (t target) open(connections int) (*client, error) {
	text, err := t.url.Reveal()
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	r := &client{secrets: http.Header{}}
	r.url, err = parseURL(text)
	if err != nil {
		return nil, topology.Fatal(fmt.Errorf("url: %w", err))
	}
	if user := r.url.User; user != nil {
		password, _ := user.Password()
		(&http.Request{Header: r.secrets}).SetBasicAuth(user.Username(), password)
		r.url.User = nil
	}
	for name, secret := range t.headers {
		value, err := secret.Reveal()
		err = cmp.Or(err, topology.Fatal(checkHeaderValue(value)))
		if err != nil {
			return nil, fmt.Errorf("headers.%s: %w", name, err)
		}
		r.secrets.Set(name, value)
	}
	config, err := t.tls.Config()
	if err != nil {
		return nil, err
	}
	r.transport = &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, TLSHandshakeTimeout: 10 * time.Second,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		MaxIdleConnsPerHost: connections, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 1 << 20,
		// Pings find a dead connection, which HTTP/2 would otherwise use for every retry.
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
	return r, nil
}

// do sends a request, and follows the redirects that are safe. The secret headers go only to the URL's own origin.
func (r *client) do(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	at := r.url
	for range maxRedirects + 1 {
		req, err := http.NewRequestWithContext(ctx, method, at.String(), bytes.NewReader(body))
		if err != nil {
			return nil, errors.New("the URL, or one that it redirects to, is not valid")
		}
		req.Header = header.Clone()
		req.Header.Set("User-Agent", "gale")
		if sameOrigin(at, r.url) {
			maps.Copy(req.Header, r.secrets)
			req.Host = cmp.Or(r.secrets.Get("Host"), req.Host)
		}
		resp, err := r.transport.RoundTrip(req)
		if err != nil {
			return nil, describe(cmp.Or(context.Cause(ctx), err))
		}
		// To a request with records, a 303 only says where the result is.
		if status := resp.StatusCode; status/100 != 3 || status == http.StatusNotModified || status == http.StatusSeeOther && method != http.MethodGet {
			return resp, nil
		}
		resp.Body.Close()
		at, err = redirect(method, at, resp)
		if err != nil {
			return nil, fmt.Errorf("%s, %w", statusMessage(resp.StatusCode), err)
		}
	}
	return nil, fmt.Errorf("the server redirected more than %d times", maxRedirects)
}

// redirect returns where to go next.
func redirect(method string, from *url.URL, resp *http.Response) (*url.URL, error) {
	const advice = "; set url to the final address"
	to, err := from.Parse(resp.Header.Get("Location"))
	switch {
	case err != nil || resp.Header.Get("Location") == "" || to.Scheme != "http" && to.Scheme != "https":
		return nil, errors.New("with no location to go to")
	case from.Scheme == "https" && to.Scheme == "http":
		return nil, errors.New("which leads from https to http" + advice)
	case method == http.MethodGet:
	case resp.StatusCode != http.StatusTemporaryRedirect && resp.StatusCode != http.StatusPermanentRedirect:
		return nil, errors.New("which would have the request made again without its records" + advice)
	case !sameOrigin(from, to):
		return nil, errors.New("which leads to another server" + advice)
	}
	return to, nil
}

func sameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

func statusMessage(status int) string {
	return strings.TrimSpace(fmt.Sprintf("the server answered %d %s", status, http.StatusText(status)))
}

// timeoutError is the cause of a request that is cancelled because nothing came for so long.
type timeoutError time.Duration

func (s timeoutError) Error() string {
	return fmt.Sprintf("the server sent nothing for %v", time.Duration(s))
}

// describe says what went wrong with a connection, without quoting any part of an address or a reply.
func describe(err error) error {
	var (
		timeout timeoutError
		errno   syscall.Errno
		op      *net.OpError
		network net.Error
	)
	switch {
	case errors.As(err, &timeout):
		return timeout
	case errors.As(err, new(*net.DNSError)):
		return errors.New("the URL's host name cannot be looked up")
	case errors.As(err, new(x509.HostnameError)):
		return errors.New("the server's certificate is for another name; see tls.server_name")
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return errors.New("the server's certificate is from an unknown authority; see tls.ca")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("the server's certificate has expired, or is not valid for another reason")
	case errors.As(err, new(tls.RecordHeaderError)):
		return errors.New("the server does not speak TLS, though the URL starts with https")
	case errors.As(err, &op) && op.Op == "remote error":
		return fmt.Errorf("the server refused the connection: %w", op.Err)
	case errors.As(err, &errno):
		return fmt.Errorf("the connection to the server failed: %w", errno)
	case errors.As(err, &network) && network.Timeout():
		return errors.New("the connection to the server timed out")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the server closed the connection")
	}
	return errors.New("the connection to the server broke, or its reply is not valid HTTP")
}

// longestRetryAfter bounds the wait that a server can ask for.
const longestRetryAfter = 10 * time.Minute

// retryAfter returns the wait that a reply asks for, or 0.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, longestRetryAfter)
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if theirs, err := http.ParseTime(header.Get("Date")); err == nil {
		now = theirs
	}
	return min(max(until.Sub(now), 0), longestRetryAfter)
}

// backOff is first after the first failure, and doubles with each further one up to limit. It adds up to a quarter at
// random, so that tasks which failed together do not retry together.
func backOff(failures int, first, limit time.Duration) time.Duration {
	delay := max(first, min(first<<min(failures, 16), limit))
	return delay + rand.N(delay/4+1)
}
