// Package web is the source for http:// and https://: one file, optionally pinned by #sha256=.
package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"handcar/initializer/source"
	"handcar/spec/secret"
)

// unversioned begins the version of a file whose server gives no way to tell that it changed. The
// rest is the time, so the file is fetched each run, yet the last copy can be found.
const unversioned = "fetched "

type page struct {
	origin       source.Origin
	address      *url.URL
	name, sha256 string
	// inconsistent is set once the server has contradicted its own description of the file.
	inconsistent atomic.Bool
}

// Scheme is https:// and http://.
var Scheme = source.Scheme{Names: []string{"https", "http"}, Form: "https://HOST/PATH", New: newPage, OnCluster: true}

func newPage(target source.Target) (source.Source, error) {
	address, err := url.Parse(target.Scheme + "://" + target.Rest)
	if err != nil || address.Hostname() == "" {
		return nil, errors.New("it is not a URL; write https://HOST/PATH, with % as %25 and any password percent-encoded")
	}
	if instead := behindPage(address); instead != "" {
		return nil, errors.New("it is a page for browsers, and the job would get its HTML; write " + instead)
	}
	p := &page{address: address, name: path.Base(address.Path)}
	if address.Path == "" || strings.HasSuffix(address.Path, "/") {
		if address.RawQuery == "" {
			return nil, errors.New("it names no file, and a web folder cannot be listed; give one file's URL")
		}
		p.name = "download"
	}
	if !source.ValidPath(p.name) {
		return nil, fmt.Errorf("%q is not a safe file name; give one file's URL", p.name)
	}
	if address.Fragment != "" {
		sum, found := strings.CutPrefix(strings.ToLower(address.Fragment), "sha256=")
		if !found || !source.IsHex(sum, 64) {
			return nil, errors.New("what follows # must be sha256= and 64 hexadecimal digits")
		}
		p.sha256 = sum
	}
	address.Fragment, address.RawFragment = "", ""
	address.RawQuery = strings.ReplaceAll(address.RawQuery, " ", "%20")
	public := *address
	public.User = nil
	p.origin = source.Origin{URI: secret.PublicURL(public.String()), Host: address.Host, Key: public.String(), Connections: 1}
	if p.sha256 != "" {
		p.origin.URI += "#sha256=" + p.sha256
		p.origin.Ref, p.origin.Fixed = "sha256:"+p.sha256, true
	}
	return p, nil
}

// behindPage says how to name what a page of the Hub or GitHub shows, since people paste those from the browser.
func behindPage(address *url.URL) string {
	host, parts := strings.TrimPrefix(strings.ToLower(address.Hostname()), "www."), strings.Split(strings.Trim(address.Path, "/"), "/")
	onHub, view := host == "huggingface.co" || host == "hf.co", 2
	if onHub && parts[0] == "datasets" {
		view++
	}
	repo := strings.Join(parts[:min(view, len(parts))], "/")
	switch {
	case !onHub && (host != "github.com" || address.RawQuery != ""), slices.Contains(parts, "resolve"): // ?raw=true gives the file
	case len(parts) > view && parts[view] == "blob":
		if onHub {
			return "/resolve/ in place of /blob/"
		}
		return "/raw/ in place of /blob/"
	case onHub && (len(parts) <= view || parts[view] == "tree" || parts[view] == "viewer"):
		return "hf://" + repo
	}
	return ""
}

func (p *page) Origin() source.Origin { return p.origin }

func (p *page) listing(size int64, version string) source.Listing {
	file := source.File{Path: p.name, Key: p.name, Size: size, SHA256: p.sha256, Version: version}
	return source.Listing{Revision: cmp.Or(p.origin.Ref, strings.Trim(version, `"`)), Files: []source.File{file}}
}

// Recall knows a pinned file by its hash, wherever the store got it.
func (p *page) Recall() source.Listing {
	if p.sha256 == "" {
		return source.Listing{}
	}
	return p.listing(-1, "")
}

func (p *page) Copy(string, source.File) string { return "" }

func (p *page) List(ctx context.Context, client *source.Client, _ source.Listing) (listing source.Listing, err error) {
	err = client.Retry(ctx, "listing", func() (bool, error) {
		response, err := p.request(ctx, client, http.MethodHead, "")
		if status := source.StatusOf(err); status != 0 && status != http.StatusTooManyRequests {
			// Many servers, and all signed URLs, answer only to GET.
			response, err = p.request(ctx, client, http.MethodGet, "")
		}
		if err != nil {
			return false, err
		}
		defer response.Body.Close()
		size, version := response.ContentLength, versionOf(response.Header)
		if p.sha256 != "" {
			version = ""
		} else if version == "" || p.inconsistent.Load() {
			version = unversioned + time.Now().UTC().Format(time.RFC3339Nano)
		}
		if size == 0 || p.inconsistent.Load() {
			size = -1 // some servers say 0 to HEAD when they do not know
		}
		listing = p.listing(size, version)
		return false, nil
	})
	return listing, err
}

func versionOf(header http.Header) string {
	if etag := header.Get("ETag"); etag != "" {
		return etag
	}
	// A file changed within this very second could change again under the same date.
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	now, dateErr := http.ParseTime(header.Get("Date"))
	if err != nil || dateErr != nil || !now.After(modified) {
		return ""
	}
	return modified.Format(time.RFC3339)
}

func (p *page) Open(_ context.Context, client *source.Client, _ string, file source.File) (source.Remote, error) {
	noVersion := strings.HasPrefix(file.Version, unversioned)
	get := func(ctx context.Context, byteRange string) (*http.Response, error) {
		response, err := p.request(ctx, client, http.MethodGet, byteRange)
		if err != nil {
			return nil, err
		}
		resized := byteRange == "" && min(file.Size, response.ContentLength) >= 0 && file.Size != response.ContentLength
		if resized || !noVersion && p.sha256 == "" && versionOf(response.Header) != file.Version {
			response.Body.Close()
			p.inconsistent.Store(true)
			return nil, source.ErrChanged
		}
		return response, nil
	}
	return source.Remote{Get: get, Unversioned: noVersion}, nil
}

func (p *page) request(ctx context.Context, client *source.Client, method, byteRange string) (*http.Response, error) {
	response, err := client.Do(source.NewRequest(ctx, method, p.address, byteRange))
	switch source.StatusOf(err) {
	case http.StatusUnauthorized, http.StatusForbidden:
		err = fmt.Errorf("%w; check the URL's user and password, or whether its signature has expired", err)
	case http.StatusNotFound, http.StatusGone:
		err = fmt.Errorf("%w; check the URL", err)
	}
	return response, err
}
