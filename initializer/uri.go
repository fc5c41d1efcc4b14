package initializer

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"handcar/initializer/hub"
	"handcar/initializer/s3"
	"handcar/initializer/source"
	"handcar/initializer/web"
	"handcar/spec"
)

const schemes = "a local path, hf://ORG/NAME, s3://BUCKET/PREFIX, https://, http://, file:// or job://NAME"

// location is a remote source, or else an absolute path.
type location struct {
	remote source.Source
	path   string
}

func locate(req Request) (location, error) {
	where, err := parse(req)
	if err != nil {
		return location{}, spec.Invalid("%s %q: %w", req.Kind, source.Redact(req.URI), err)
	}
	return where, nil
}

func parse(req Request) (where location, err error) {
	if strings.TrimSpace(req.URI) == "" {
		return where, errors.New("it is empty; give " + schemes)
	}
	scheme, rest, found := strings.Cut(strings.TrimSpace(req.URI), "://")
	if !found || strings.Contains(scheme, "/") {
		where.path, err = absolute(req.URI, req.Dir)
		return where, err
	}
	if !utf8.ValidString(rest) || strings.ContainsFunc(rest, unicode.IsControl) {
		return where, errors.New("it holds a character that no URI can; retype it")
	}
	switch scheme = strings.ToLower(scheme); scheme {
	case "hf":
		revision := ""
		if req.Pinned != nil {
			revision = req.Pinned.Revision
		}
		where.remote, err = hub.New(rest, req.Kind == Dataset, revision, req.Env)
	case "s3":
		where.remote, err = s3.New(rest, req.Env)
	case "http", "https":
		where.remote, err = web.New(scheme + "://" + rest)
	case "file":
		where.path, err = filePath(rest, req.Dir)
	case "cache":
		err = errors.New("cache:// deploys Kubeflow's data cache, which needs a cluster; point at the table's files with s3:// or a local path")
	default:
		err = fmt.Errorf("unknown scheme %q; give %s", scheme, schemes)
	}
	return where, err
}

func filePath(rest, dir string) (string, error) {
	if path, found := strings.CutPrefix(rest, "localhost/"); found {
		rest = "/" + path
	}
	path, err := url.PathUnescape(rest)
	if err != nil {
		return "", fmt.Errorf("%w; write %% as %%25, or give a plain path", err)
	}
	if path == "" {
		return "", errors.New("it names no path; write file:///PATH")
	}
	return absolute(path, dir)
}

// absolute expands ~ too, which no shell does in a manifest or in --dataset=~/data.
func absolute(path, dir string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		return filepath.Join(home, path[1:]), err
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return filepath.Abs(path)
}
