package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	"handcar/initializer/source"
)

// get makes one request. The token goes only to the Hub itself.
func (r *repository) get(ctx context.Context, client *source.Client, address *url.URL, byteRange string) (*http.Response, error) {
	token, err := r.login.token(ctx, client)
	if err != nil {
		return nil, err
	}
	request := source.NewRequest(ctx, http.MethodGet, address, byteRange)
	if token.value != "" && source.SameOrigin(address, r.endpoint) {
		request.Header.Set("Authorization", "Bearer "+token.value)
	}
	response, err := client.Do(request)
	if refusal, ok := errors.AsType[*source.Refusal](err); ok {
		message := messageOf(refusal)
		if message != "" {
			err = fmt.Errorf("%w, %.400q", err, message)
		}
		if advice := r.advise(refusal, message, token); advice != "" {
			err = fmt.Errorf("%w: %s", err, advice)
		}
	}
	return response, err
}

// messageOf returns the Hub's own words for a refusal.
func messageOf(refusal *source.Refusal) string {
	var body struct{ Error string }
	_ = json.Unmarshal(refusal.Body, &body) // a page of HTML says nothing
	code := refusal.Header.Get("X-Error-Code")
	if message := cmp.Or(refusal.Header.Get("X-Error-Message"), body.Error); message != code {
		return message
	}
	return ""
}

// advise says what to do about a refusal, where the Hub's message leaves that open.
func (r *repository) advise(refusal *source.Refusal, message string, token token) string {
	access := "set HF_TOKEN or run `hf auth login`"
	if token.value != "" {
		access = "check that the token from " + token.from + " is valid and has access"
	}
	access = cmp.Or(token.advice, access)
	switch code := refusal.Header.Get("X-Error-Code"); {
	case refusal.Host != r.endpoint.Host:
		return ""
	case code == "GatedRepo" && message != "" && refusal.Status == http.StatusForbidden:
		return "" // it tells a pending review from a rejection, and from terms not yet accepted
	case code == "GatedRepo":
		return fmt.Sprintf("%s is gated; accept its terms on its page, and %s", r.repo, access)
	case code == "RevisionNotFound":
		return fmt.Sprintf("%s has no revision %q; check the branch, tag or commit, and write a slash in it as %%2F", r.repo, r.revision)
	case code == "EntryNotFound":
		return "no such file at this revision"
	case code == "RepoNotFound", refusal.Status == http.StatusUnauthorized, refusal.Status == http.StatusForbidden && message == "":
		// The Hub answers 401 for a repository that does not exist, too.
		return fmt.Sprintf("%s is not among the %s that you may read; check the name, or %s", r.repo, r.kind, access)
	case refusal.Status == http.StatusNotFound:
		return fmt.Sprintf("check that %s is among the %s and has revision %q", r.repo, r.kind, r.revision)
	}
	return ""
}

// fileAddress is where one file's bytes are. The Hub limits requests to /resolve/, which redirects to a
// signed address, so all ranges of the file reuse that address until it is refused.
type fileAddress struct {
	*repository
	client  *source.Client
	resolve *url.URL

	mutex  sync.Mutex // held while /resolve/ is asked, so that the other ranges wait for its answer
	signed *url.URL
}

func (f *fileAddress) getRange(ctx context.Context, byteRange string) (*http.Response, error) {
	var refused *url.URL
	for {
		f.mutex.Lock()
		signed := f.signed
		if signed == nil || signed == refused {
			defer f.mutex.Unlock()
			response, err := f.get(ctx, f.client, f.resolve, byteRange)
			if f.signed = nil; err == nil {
				f.signed = response.Request.URL
			}
			return response, err
		}
		f.mutex.Unlock()
		response, err := f.get(ctx, f.client, signed, byteRange)
		status := source.StatusOf(err)
		if status == 0 || source.Retryable(status) || status == http.StatusRequestedRangeNotSatisfiable {
			return response, err
		}
		refused = signed
	}
}
