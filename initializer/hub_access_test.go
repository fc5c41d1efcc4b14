package initializer

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer/hubtest"
)

// privateModel serves a model that only the token "right" opens, from a Hub whose /oauth/token is grant.
func privateModel(t *testing.T, grant http.HandlerFunc) (Request, map[string]string) {
	hub, want := startHub(t), named("model.safetensors")
	hub.Commit("org/model", "main", want)
	hub.MakePrivate("org/model", "right")
	behind, err := url.Parse(hub.URL)
	require.NoError(t, err)
	front := http.NewServeMux()
	front.Handle("/", httputil.NewSingleHostReverseProxy(behind))
	front.Handle("POST /oauth/token", grant)
	address, _ := serve(t, front)
	return Request{Kind: Model, URI: "hf://org/model", Env: map[string]string{"HF_ENDPOINT": address}}, want
}

func storedLogin(name, token, refresh string, lasts time.Duration) string {
	return fmt.Sprintf("[%s]\nhf_token = %s\nrefresh_token = %s\nexpires_at = %d\n\n", name, token, refresh, time.Now().Add(lasts).Unix())
}

func TestAnExpiredLoginIsRenewedOnceAndSavedForTheHubsClient(t *testing.T) {
	var grants atomic.Int32
	req, want := privateModel(t, func(out http.ResponseWriter, in *http.Request) {
		if grants.Add(1); in.FormValue("grant_type") != "refresh_token" || in.FormValue("refresh_token") != "first" {
			http.Error(out, `{"error":"invalid_grant"}`, http.StatusBadRequest)
			return
		}
		fmt.Fprint(out, `{"access_token":"right","refresh_token":"second","expires_in":2592000}`)
	})
	dir := write(t, t.TempDir(), map[string]string{
		"token": "stale", "stored_tokens": "[my.läptop]\nhf_token = a#b;c\n\n" + storedLogin("oauth-me", "stale", "first", -time.Hour),
	})
	t.Setenv("HF_HOME", dir)
	var jobs sync.WaitGroup
	for range 3 {
		h := newHome(t)
		jobs.Go(func() {
			_, err := h.try(req)
			assert.NoError(t, err)
		})
	}
	jobs.Wait()
	newHome(t).gives(req, want)
	assert.EqualValues(t, 1, grants.Load())
	assert.Equal(t, "right", read(t, dir)["token"])
	assert.Regexp(t, `^\[my.läptop\]\nhf_token = a#b;c\n\n\[oauth-me\]\nhf_token += right\nrefresh_token = second\nexpires_at += \d+\n+$`, read(t, dir)["stored_tokens"])

	write(t, dir, map[string]string{"token": "stale", "stored_tokens": storedLogin("oauth-me", "stale", "revoked", -time.Hour)})
	assert.Contains(t, newHome(t).fails(req), "run `hf auth login` again")
}

func TestTheTokenIsTheOneThatTheHubsClientWouldSend(t *testing.T) {
	req, want := privateModel(t, func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, `{"access_token":"right"}`) })
	t.Setenv("HF_HOME", write(t, t.TempDir(), map[string]string{"token": "other", "stored_tokens": storedLogin("oauth-work", "right", "r", 100*time.Hour)}))
	t.Setenv("HF_TOKEN", "other")
	t.Setenv("HF_PROFILE", "work")
	newHome(t).gives(req, want)

	t.Setenv("HF_TOKEN", "right")
	t.Setenv("HF_PROFILE", "absent")
	assert.Regexp(t, `401 .*HF_PROFILE is "absent"`, newHome(t).fails(req), "no other account's token is sent")

	t.Setenv("HF_PROFILE", "")
	t.Setenv("HF_TOKEN", "other")
	t.Setenv("HF_OIDC_RESOURCE", "org/model")
	assert.Contains(t, newHome(t).fails(req), "without HF_OIDC_ID_TOKEN")
	t.Setenv("HF_OIDC_ID_TOKEN", "identity")
	newHome(t).gives(req, want)

	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	assert.Regexp(t, "401 .*HF_HUB_DISABLE_IMPLICIT_TOKEN", newHome(t).fails(req))
	req.Env["ACCESS_TOKEN"] = "right"
	newHome(t).gives(req, want)
}

func TestARefusalIsGivenInTheHubsOwnWords(t *testing.T) {
	hub := startHub(t)
	for message, refusal := range map[string]struct {
		status int
		code   string
	}{
		"You have used up your egress.":                  {http.StatusPaymentRequired, "EgressLimitReached"},
		"Access to this resource is disabled.":           {http.StatusForbidden, ""},
		"Your request is awaiting a review.":             {http.StatusForbidden, "GatedRepo"},
		"Enable gated repositories in this token first.": {http.StatusForbidden, ""},
	} {
		answerAll(&hub.Wire, hubtest.Fault{Status: refusal.status, Header: http.Header{"X-Error-Message": {message}, "X-Error-Code": {refusal.code}}})
		failure := newHome(t).fails(fromHub(hub, Model, "hf://org/model"))
		assert.Contains(t, failure, message)
		assert.NotRegexp(t, "check the name|accept its terms", failure)
	}
}

func TestASignedAddressIsReusedUntilItIsRefused(t *testing.T) {
	s := hubServer(t)
	want := s.holding(noise(25 << 20))
	resolves := func() (count int) {
		for _, request := range s.Requests() {
			if strings.Contains(request.URL.Path, "/resolve/") {
				count++
			}
		}
		return count
	}
	spoil(s.Wire, one, hubtest.Fault{CutAfter: 1000})
	newHome(t).gives(s.request, want)
	assert.Equal(t, 1, resolves())

	s.Reset()
	spoil(s.Wire, one, hubtest.Fault{}, hubtest.Fault{Status: http.StatusForbidden})
	newHome(t).gives(s.request, want)
	assert.Equal(t, 2, resolves())
}
