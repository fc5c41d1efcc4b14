package web

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"handcar/spec"
)

// contentPolicy lets the page run its own files and nothing else. Strings cannot become markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// guarded refuses what another site's page could send. Host may name any port, since an SSH forward
// changes it, but only loopback, since a name that someone else controls can be pointed here.
func guarded(next http.Handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		for name, value := range map[string]string{
			"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store",
			"Referrer-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		if host := (&url.URL{Host: r.Host}).Hostname(); !slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, host) {
			return refusal{http.StatusForbidden, fmt.Sprintf("the host %q is refused; open the page as localhost or 127.0.0.1", host)}
		}
		if origin := r.Header.Get("Origin"); origin != "" && origin != "http://"+r.Host {
			return refusal{http.StatusForbidden, fmt.Sprintf("requests from %q are refused", origin)}
		}
		next.ServeHTTP(w, r)
		return nil
	}
}

// needingToken takes the token from a header. A cookie would also go to other users' servers, since
// all ports of a host share their cookies.
func (s *Server) needingToken(next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if !hmac.Equal([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.token)) && !s.hasTicket(r) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			return refusal{http.StatusUnauthorized, "this needs the token; open the link that `handcar ui` printed"}
		}
		return next(w, r)
	}
}

// A ticket stands in for the token where a browser sends no header: in a download or an image. It
// opens one address, for reading, for a short time.
const (
	ticketLife   = 5 * time.Minute
	ticketMarker = "&ticket="
)

// issueTicket returns the address in `for` with a ticket added.
func (s *Server) issueTicket(r *http.Request) (any, error) {
	address := r.URL.Query().Get("for")
	if !strings.HasPrefix(address, "/api/jobs/") || !strings.Contains(address, "?") {
		return nil, spec.Invalid("%q is not the address of a job's output, image or log", address)
	}
	return s.ticketed(address, time.Now().Add(ticketLife).Unix()), nil
}

func (s *Server) ticketed(address string, expiry int64) string {
	signature := hmac.New(sha256.New, []byte(s.token))
	fmt.Fprintln(signature, expiry, address)
	return fmt.Sprintf("%s%s%d-%x", address, ticketMarker, expiry, signature.Sum(nil))
}

func (s *Server) hasTicket(r *http.Request) bool {
	address, ticket, _ := strings.Cut(r.RequestURI, ticketMarker)
	until, _, _ := strings.Cut(ticket, "-")
	expiry, err := strconv.ParseInt(until, 10, 64)
	return err == nil && r.Method == http.MethodGet && time.Now().Unix() < expiry &&
		hmac.Equal([]byte(r.RequestURI), []byte(s.ticketed(address, expiry)))
}
