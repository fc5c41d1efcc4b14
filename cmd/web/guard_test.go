package web

import (
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"handcar/store"
)

func TestOnlyThePagesOwnFilesAreServedWithoutTheToken(t *testing.T) {
	s := newSite(t)
	s.add("secret", func(job *store.Job) { job.Status = store.Suspended })
	assert.True(t, s.listener.Addr().(*net.TCPAddr).IP.IsLoopback())

	for pattern := range s.api() {
		method, path, _ := strings.Cut(strings.NewReplacer("{namespace}", "default", "{name}", "secret").Replace(pattern), " ")
		for _, credential := range []string{"", "Bearer ", "Bearer " + s.token[1:], "Bearer " + s.token + "A"} {
			answer := s.send(method, path+"?token="+s.token, "Authorization", credential, "Cookie", "token="+s.token)
			assert.Equal(t, http.StatusUnauthorized, answer.status, pattern)
		}
	}
	assert.Equal(t, store.Suspended, read[struct{ Job store.Job }](s, "/api/jobs/default/secret").Job.Status)

	index := s.send(http.MethodGet, "/", "Authorization", "")
	assert.Contains(t, index.body, "<title>Handcar</title>")
	assert.NotContains(t, index.body, s.token)
	assert.Empty(t, index.header.Values("Set-Cookie"))
	assert.Contains(t, index.header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';")
}

func TestOtherSitesAreRefusedAndAPortForwardIsNot(t *testing.T) {
	s := newSite(t)
	s.add("a")
	for _, c := range []struct {
		host, origin string
		want         int
	}{
		{"localhost:9999", "http://localhost:9999", http.StatusOK},
		{"[::1]:9999", "http://[::1]:9999", http.StatusOK},
		{"127.0.0.1", "", http.StatusOK},
		{"rebound.example:9999", "", http.StatusForbidden},
		{"localhost.example", "http://localhost.example", http.StatusForbidden},
		{"localhost:9999", "http://localhost:8888", http.StatusForbidden},
		{"localhost:9999", "https://site.example", http.StatusForbidden},
		{"localhost:9999", "null", http.StatusForbidden},
	} {
		for method, path := range map[string]string{http.MethodGet: "/api/jobs", http.MethodPost: "/api/jobs/default/a/stop"} {
			assert.Equal(t, c.want, s.send(method, path, "Host", c.host, "Origin", c.origin).status, "%s %+v", method, c)
		}
	}
}

func TestATicketOpensOneAddressForReadingAndForAWhile(t *testing.T) {
	s := newSite(t)
	job := s.add("a")
	s.write(job.OutputDir+"/one", "first")
	s.write(job.OutputDir+"/two", "second")
	const address = "/api/jobs/default/a/output?path=one"
	ticketed := read[string](s, "/api/ticket?for="+url.QueryEscape(address))
	assert.NotContains(t, ticketed, s.token)
	assert.Equal(t, "first", s.send(http.MethodGet, ticketed, "Authorization", "").body)

	for _, refused := range []string{
		strings.Replace(ticketed, "path=one", "path=two", 1),
		strings.Replace(ticketed, "ticket=", "ticket=9", 1),
		ticketed + "&path=two",
		s.ticketed(address, time.Now().Unix()-1),
	} {
		assert.Equal(t, http.StatusUnauthorized, s.send(http.MethodGet, refused, "Authorization", "").status, refused)
	}
	stop := read[string](s, "/api/ticket?for="+url.QueryEscape("/api/jobs/default/a/stop?x"))
	assert.Equal(t, http.StatusUnauthorized, s.send(http.MethodPost, stop, "Authorization", "").status)
}
