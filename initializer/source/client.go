package source

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"handcar/spec/secret"
)

// Client makes requests to sources.
type Client struct {
	http   *http.Client
	Policy RetryPolicy
	Log    *log.Logger
}

// NewClient returns a client that takes its proxies from the environment.
func NewClient(origin Origin, policy RetryPolicy, log *log.Logger) (*Client, error) {
	// HTTP/2 would put every range on one connection, and so under one connection's limits.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		Protocols:           &protocols,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
		ReadBufferSize:      16 << 10,
	}
	if origin.CABundle != "" {
		bundle, err := os.ReadFile(origin.CABundle)
		if err != nil {
			return nil, fmt.Errorf("the bundle of certificate authorities: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(bundle) {
			return nil, fmt.Errorf("%s holds no certificate authority; give a PEM file", origin.CABundle)
		}
	}
	return &Client{&http.Client{Transport: transport, CheckRedirect: dropCredentialsOffOrigin}, policy, log}, nil
}

// Close ends the connections that wait for another request.
func (c *Client) Close() { c.http.CloseIdleConnections() }

var errRedirectLoop = errors.New("too many redirects")

// dropCredentialsOffOrigin is stricter than Go's own policy, which trusts subdomains and other ports.
func dropCredentialsOffOrigin(next *http.Request, via []*http.Request) error {
	if len(via) > 10 {
		return errRedirectLoop
	}
	next.Header.Del("Referer") // it would carry a signed query
	if !SameOrigin(next.URL, via[0].URL) {
		maps.DeleteFunc(next.Header, func(name string, _ []string) bool {
			return name == "Authorization" || strings.HasPrefix(name, "X-Amz-")
		})
	}
	return nil
}

// SameOrigin reports whether two URLs share their scheme, host and port.
func SameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host)
}

// NewRequest returns a request for a Range of the address, or for all of it given "".
func NewRequest(ctx context.Context, method string, address *url.URL, byteRange string) *http.Request {
	header := http.Header{"User-Agent": {"handcar"}, "Accept-Encoding": {"identity"}}
	if byteRange != "" {
		header.Set("Range", byteRange)
	}
	return (&http.Request{Method: method, URL: address, Header: header}).WithContext(ctx)
}

// Do makes one request. Any status but success is an error: an Unavailable, or else a Refusal.
// Reading the body fails with an Unavailable if it is cut or stalls.
func (c *Client) Do(request *http.Request) (*http.Response, error) {
	parent, host := request.Context(), request.URL.Host
	ctx, cancel := context.WithCancel(parent)
	watch := &watchedBody{parent: parent, ctx: ctx, cancel: cancel, host: host, stall: c.Policy.StallTimeout}
	watch.timer = time.AfterFunc(c.Policy.ResponseTimeout, cancel)
	response, err := c.http.Do(request.WithContext(ctx))
	watch.timer.Stop()
	if err != nil {
		defer cancel()
		return nil, watch.failure(err, c.Policy.ResponseTimeout)
	}
	watch.ReadCloser, response.Body = response.Body, watch
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent {
		return response, nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10)) // the status says enough without it
	refusal := &Refusal{response.Request.URL.Host, response.StatusCode, response.Header, body}
	if Retryable(refusal.Status) {
		return nil, &Unavailable{Err: refusal, After: retryAfter(response.Header)}
	}
	return nil, refusal
}

// Read makes the request that do stands for, as often as the policy allows, and returns a listing's
// worth of its answer.
func (c *Client) Read(ctx context.Context, do func() (*http.Response, error)) (header http.Header, body []byte, err error) {
	err = c.Retry(ctx, "listing", func() (bool, error) {
		response, err := do()
		if err != nil {
			return false, err
		}
		defer response.Body.Close()
		header = response.Header
		body, err = io.ReadAll(io.LimitReader(response.Body, 256<<20))
		return false, err
	})
	return header, body, err
}

// Refusal is a server's answer other than success.
type Refusal struct {
	Host   string
	Status int
	Header http.Header
	Body   []byte
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("%s answered %d %s", r.Host, r.Status, http.StatusText(r.Status))
}

// StatusOf returns the HTTP status behind an error, or 0.
func StatusOf(err error) int {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Status
	}
	return 0
}

// watchedBody ends a request on which nothing arrives.
type watchedBody struct {
	io.ReadCloser
	parent, ctx context.Context
	cancel      func()
	timer       *time.Timer
	stall       time.Duration
	host        string
}

func (w *watchedBody) Read(p []byte) (int, error) {
	w.timer.Reset(w.stall)
	n, err := w.ReadCloser.Read(p)
	w.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = w.failure(err, w.stall)
	}
	return n, err
}

func (w *watchedBody) Close() error {
	defer w.cancel()
	return w.ReadCloser.Close()
}

func (w *watchedBody) failure(err error, waited time.Duration) error {
	switch {
	case w.parent.Err() != nil:
		return w.parent.Err()
	case w.ctx.Err() != nil:
		return &Unavailable{Err: fmt.Errorf("%s sent nothing for %s", w.host, waited)}
	}
	if outer, ok := errors.AsType[*url.Error](err); ok {
		err = outer.Err // its text holds the URL, whose query may be a credential
	}
	if strings.Contains(err.Error(), "Location header") {
		return fmt.Errorf("%s sent a malformed redirect", w.host)
	}
	if errors.Is(err, errRedirectLoop) {
		return fmt.Errorf("%s: %w", w.host, err)
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	lookup, failed := errors.AsType[*net.DNSError](err)
	return &Unavailable{Err: fmt.Errorf("%s: %w", w.host, err), Permanent: untrusted || failed && lookup.IsNotFound}
}

// ParseEndpoint reads a server's address from a setting, where https:// may be left out. Its path ends in a slash.
func ParseEndpoint(setting, value string) (*url.URL, error) {
	if !strings.Contains(value, "://") {
		value = "https://" + value
	}
	address, err := url.Parse(strings.TrimRight(value, "/") + "/")
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, fmt.Errorf("%s is %q; it should look like https://HOST[:PORT]", setting, secret.PublicURL(value))
	}
	return address, nil
}
