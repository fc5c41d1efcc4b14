package hub

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"handcar/initializer/source"
)

const form = "write hf://ORG/NAME[@REVISION][/PATH]"

// address is a parsed hf:// URI.
type address struct {
	// kind is models, datasets or spaces, as in the API's paths and the cache's folder names.
	kind                string
	repo, revision, sub string
}

// parse reads what follows hf://. As in the Hub's own URIs, a leading word such as datasets/ says what
// kind of repository it is.
func parse(text string, dataset bool) (a address, err error) {
	a.kind = "models"
	if dataset {
		a.kind = "datasets"
	}
	switch kind, rest, _ := strings.Cut(text, "/"); kind {
	case "models", "datasets", "spaces":
		a.kind, text = kind, rest
	case "buckets":
		return a, errors.New("the Hub's buckets are not supported; copy the files to a folder with `hf buckets sync`, and give that folder")
	case "kernels":
		return a, errors.New("the Hub's kernels are not supported; let the job load them with the kernels package")
	}
	name, revision, pinned := strings.Cut(strings.TrimRight(text, "/"), "@")
	names := strings.SplitN(name, "/", 3)
	if len(names) == 3 {
		a.sub, names = names[2], names[:2] // the revision comes last, and is all that is left
	} else {
		revision, a.sub = splitRevision(revision)
	}
	for _, name := range names {
		if !validName(name) {
			return a, errors.New("it names no repository; " + form)
		}
	}
	if strings.EqualFold(names[0], "huggingface.co") || strings.EqualFold(names[0], "hf.co") {
		return a, errors.New("the host does not belong in it; " + form)
	}
	a.repo = strings.Join(names, "/")
	revision, revisionErr := url.PathUnescape(revision)
	a.sub, err = url.PathUnescape(a.sub)
	switch {
	case cmp.Or(revisionErr, err) != nil:
		return a, fmt.Errorf("%w; write %% as %%25", cmp.Or(revisionErr, err))
	case pinned && (!source.ValidPath(revision) || strings.ContainsAny(revision, " \r\n\t")):
		return a, errors.New("no branch, tag or commit follows @; " + form)
	case a.sub != "" && !source.ValidPath(a.sub):
		return a, fmt.Errorf("%q is not a path inside the repository; %s", a.sub, form)
	}
	a.revision = cmp.Or(revision, "main")
	return a, nil
}

// splitRevision ends a revision at the first slash, unless it is one of the Hub's own, such as refs/pr/1.
func splitRevision(text string) (revision, sub string) {
	length := 1
	if strings.HasPrefix(text, "refs/") {
		length = 3
	}
	parts := strings.Split(text, "/")
	length = min(length, len(parts))
	return strings.Join(parts[:length], "/"), strings.Join(parts[length:], "/")
}

func validName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	return strings.Trim(name, ".") != "" && strings.Trim(name, allowed) == ""
}
