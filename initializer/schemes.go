package initializer

import (
	"slices"
	"strings"

	"handcar/initializer/hub"
	"handcar/initializer/s3"
	"handcar/initializer/source"
	"handcar/initializer/web"
)

// remoteSchemes is the one list of the kinds of remote source. To add one, write its package and name it here.
var remoteSchemes = []*source.Scheme{
	&hub.Scheme,
	&s3.Scheme,
	&web.Scheme,
}

// JobScheme begins the URI of another job's outputs, job://NAME[/PATH], which the runner provides.
const JobScheme = "job://"

// SchemeOf returns the scheme of a URI on the network. Paths and other jobs' outputs have the zero Scheme.
func SchemeOf(uri string) (scheme source.Scheme, remote bool) {
	name, _ := splitURI(uri)
	for _, scheme := range remoteSchemes {
		if slices.Contains(scheme.Names, name) {
			return *scheme, true
		}
	}
	return source.Scheme{}, false
}

// IsRemote tells a source on the network from a path or another job's outputs.
func IsRemote(uri string) bool {
	_, remote := SchemeOf(uri)
	return remote
}

// RemoteForms shows how each kind of remote source is written, for help and error messages.
func RemoteForms() string {
	var forms []string
	for _, scheme := range remoteSchemes {
		forms = append(forms, scheme.Form)
	}
	return strings.Join(forms, ", ")
}

func uriForms() string {
	return "a local path, " + RemoteForms() + ", file:///PATH or " + JobScheme + "NAME"
}

// HubPlace returns what an hf:// request names, for a fetch that happens elsewhere. It is nil for other URIs.
func HubPlace(req Request) (*hub.Place, error) {
	name, rest := splitURI(req.URI)
	if !slices.Contains(hub.Scheme.Names, name) {
		return nil, nil
	}
	place, err := hub.Locate(rest, req.Kind == Dataset)
	return &place, err
}

// splitURI returns the scheme's name in lower case, and what follows ://. A path has no name.
func splitURI(uri string) (name, rest string) {
	name, rest, found := strings.Cut(strings.TrimSpace(uri), "://")
	if !found || strings.Contains(name, "/") {
		return "", uri
	}
	return strings.ToLower(name), rest
}
