package hub

import "strings"

// Place is what an hf:// URI names, in the terms of the Hub's own client.
type Place struct {
	// Type is model, dataset or space.
	Type     string `json:"type"`
	Repo     string `json:"repo"`
	Revision string `json:"revision"`
	Path     string `json:"path"`
}

// Locate reads what follows hf://, for a fetch that happens elsewhere.
func Locate(text string, dataset bool) (Place, error) {
	a, err := parse(text, dataset)
	return Place{strings.TrimSuffix(a.kind, "s"), a.repo, a.revision, a.sub}, err
}
