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

	"handcar/initializer/source"
	"handcar/spec"
	"handcar/spec/secret"
)

// location is a remote source, or else an absolute path.
type location struct {
	remote source.Source
	path   string
}

func locate(req Request) (location, error) {
	where, err := parse(req)
	if err != nil {
		return location{}, spec.Invalid("%s %q: %w", req.Kind, secret.PublicURL(req.URI), err)
	}
	return where, nil
}

func parse(req Request) (where location, err error) {
	name, rest := splitURI(req.URI)
	scheme, remote := SchemeOf(req.URI)
	switch {
	case strings.TrimSpace(req.URI) == "":
		err = errors.New("it is empty; give " + uriForms())
	case name == "":
		where.path, err = absolute(req.URI, req.Dir)
	case !utf8.ValidString(rest) || strings.ContainsFunc(rest, unicode.IsControl):
		err = errors.New("it holds a character that no URI can; retype it")
	case remote:
		target := source.Target{Scheme: name, Rest: rest, Dataset: req.Kind == Dataset, Env: req.Env}
		if req.Pinned != nil {
			target.Revision = req.Pinned.Revision
		}
		where.remote, err = scheme.New(target)
	case name == "file":
		where.path, err = filePath(rest, req.Dir)
	case name == "cache":
		err = errors.New("cache:// deploys Kubeflow's data cache, which needs a cluster; point at the table's files with s3:// or a local path")
	default:
		err = fmt.Errorf("unknown scheme %q; give %s", name, uriForms())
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
