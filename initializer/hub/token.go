package hub

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"gopkg.in/ini.v1"

	"handcar/initializer/source"
	"handcar/store/files"
)

// This file finds the token that huggingface_hub would send, by the rules of its utils/_auth.py.

const (
	// oauthClient is the public ID under which `hf auth login` got the login. No other can renew it.
	oauthClient = "26be6b09-91c5-47da-9861-d2d2bb7a7e36"
	renewWithin = 24 * time.Hour
)

// token is a credential, and where it was found.
type token struct {
	value, from string
	// advice, if set, is the likely cure when the Hub denies access.
	advice string
}

// login finds the token once for all of a fetch's requests.
type login struct {
	env      source.Env
	endpoint *url.URL
	// tokenFile holds the active token. Every login is also in the file stored_tokens beside it.
	tokenFile string

	mutex sync.Mutex
	found *token
}

func (l *login) token(ctx context.Context, client *source.Client) (token, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.found != nil {
		return *l.found, nil
	}
	found, err := l.find(ctx, client)
	if err != nil {
		return token{}, err
	}
	if strings.ContainsFunc(found.value, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return token{}, fmt.Errorf("the token from %s holds a space or a stray character; set it again", found.from)
	}
	l.found = &found
	return found, nil
}

func (l *login) find(ctx context.Context, client *source.Client) (token, error) {
	profile, variable := l.env.Get("HF_PROFILE"), l.env.Get("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
	if l.env.Own("HF_TOKEN") != "" {
		profile = l.env.Own("HF_PROFILE") // the initializer's own token wins over the shell's profile
	}
	switch {
	case l.env.Own("ACCESS_TOKEN") != "":
		return token{value: l.env.Own("ACCESS_TOKEN"), from: "ACCESS_TOKEN"}, nil
	case isTrue(l.env.Get("HF_HUB_DISABLE_IMPLICIT_TOKEN")):
		return token{advice: "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, which keeps your token from being sent"}, nil
	case profile != "":
		stored := l.storedTokens().Section("oauth-" + profile).KeysHash()["hf_token"]
		if stored == "" {
			return token{advice: fmt.Sprintf("run `hf auth login`, since HF_PROFILE is %q and no such login is stored", profile)}, nil
		}
		return l.renewed(ctx, client, token{value: stored, from: "HF_PROFILE"})
	case l.env.Get("HF_OIDC_RESOURCE") != "":
		return l.exchangeIDToken(ctx, client)
	case variable != "":
		return token{value: variable, from: "HF_TOKEN"}, nil
	}
	return l.renewed(ctx, client, token{value: l.activeToken(), from: l.tokenFile})
}

func (l *login) activeToken() string {
	data, _ := os.ReadFile(l.tokenFile) // without one, requests are anonymous
	return strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
}

func (l *login) storedFile() string { return filepath.Join(filepath.Dir(l.tokenFile), "stored_tokens") }

// storedTokens is empty if the file is missing or damaged, as it is for the Hub's client.
func (l *login) storedTokens() *ini.File {
	stored, err := ini.LoadSources(ini.LoadOptions{IgnoreInlineComment: true}, l.storedFile())
	if err != nil {
		return ini.Empty()
	}
	return stored
}

// renewed replaces a browser login's token when it is about to expire.
func (l *login) renewed(ctx context.Context, client *source.Client, current token) (token, error) {
	for _, section := range l.storedTokens().Sections() {
		fields := section.KeysHash()
		expires, err := strconv.ParseInt(fields["expires_at"], 10, 64)
		left := time.Until(time.Unix(expires, 0))
		if err != nil || fields["hf_token"] != current.value || fields["refresh_token"] == "" || left > renewWithin {
			continue
		}
		fresh, err := l.renew(ctx, client, section.Name(), current.value)
		if _, unavailable := errors.AsType[*source.Unavailable](err); unavailable && left <= 0 {
			return token{}, err
		}
		if err != nil {
			client.Log.Printf("could not renew the login from %s: %v", current.from, err)
			current.advice = "run `hf auth login` again, since that login could not be renewed"
		}
		current.value = cmp.Or(fresh, current.value)
		break
	}
	return current, nil
}

// renew saves the new token where the Hub's client keeps it, under that client's lock. The Hub may
// accept a refresh token only once, so keeping the answer to ourselves would log the user out.
func (l *login) renew(ctx context.Context, client *source.Client, name, old string) (string, error) {
	waiting, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	lock := flock.New(l.storedFile() + ".lock")
	if _, err := lock.TryLockContext(waiting, 50*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()
	stored := l.storedTokens()
	section := stored.Section(name)
	fields := section.KeysHash()
	if fields["hf_token"] != old {
		return fields["hf_token"], nil // another process has just renewed it
	}
	granted, err := l.requestToken(ctx, client, "application/x-www-form-urlencoded", []byte(url.Values{
		"grant_type": {"refresh_token"}, "refresh_token": {fields["refresh_token"]},
		"client_id": {cmp.Or(l.env.Get("HF_DEVICE_CODE_OAUTH_CLIENT_ID"), oauthClient)},
	}.Encode()))
	if err != nil {
		return "", err
	}
	section.Key("hf_token").SetValue(granted.Access)
	section.Key("refresh_token").SetValue(cmp.Or(granted.Refresh, fields["refresh_token"]))
	section.DeleteKey("expires_at")
	if granted.Seconds > 0 {
		section.Key("expires_at").SetValue(strconv.FormatInt(time.Now().Unix()+granted.Seconds, 10))
	}
	var text bytes.Buffer
	_, _ = stored.WriteTo(&text) // a buffer takes everything
	err = replaceFile(l.storedFile(), text.Bytes())
	if err == nil && l.activeToken() == old {
		err = replaceFile(l.tokenFile, []byte(granted.Access))
	}
	return granted.Access, err
}

// replaceFile writes through a symbolic link, as the Hub's client does.
func replaceFile(path string, data []byte) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	return files.WriteAtomic(path, data)
}

// exchangeIDToken trades a CI system's identity for a token, as the Hub's Trusted Publishers do.
func (l *login) exchangeIDToken(ctx context.Context, client *source.Client) (token, error) {
	identity := l.env.Get("HF_OIDC_ID_TOKEN")
	if identity == "" {
		return token{}, errors.New("HF_OIDC_RESOURCE is set without HF_OIDC_ID_TOKEN; set that to your CI system's ID token, or unset the first")
	}
	body, _ := json.Marshal(map[string]string{ // strings always encode
		"grant_type": "urn:ietf:params:oauth:grant-type:token-exchange", "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
		"subject_token": identity, "resource": l.env.Get("HF_OIDC_RESOURCE"),
	})
	granted, err := l.requestToken(ctx, client, "application/json", body)
	if err != nil {
		return token{}, fmt.Errorf("exchanging HF_OIDC_ID_TOKEN: %w", err)
	}
	return token{value: granted.Access, from: "HF_OIDC_ID_TOKEN"}, nil
}

type grant struct {
	Access  string `json:"access_token"`
	Refresh string `json:"refresh_token"`
	Seconds int64  `json:"expires_in"`
}

func (l *login) requestToken(ctx context.Context, client *source.Client, contentType string, body []byte) (granted grant, err error) {
	// Without GetBody, no redirect carries the body to another host.
	request := source.NewRequest(ctx, http.MethodPost, l.endpoint.JoinPath("oauth", "token"), "")
	request.Header.Set("Content-Type", contentType)
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	// Giving up early could lose a refresh token that the Hub has already replaced.
	unhurried := *client
	unhurried.Policy.ResponseTimeout = max(client.Policy.ResponseTimeout, source.DefaultPolicy().ResponseTimeout)
	response, err := unhurried.Do(request)
	if err != nil {
		return grant{}, err
	}
	defer response.Body.Close()
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&granted) != nil || granted.Access == "" {
		return grant{}, &source.Unavailable{Err: fmt.Errorf("%s gave no token", l.endpoint.Host)}
	}
	return granted, nil
}
