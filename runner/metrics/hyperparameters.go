package metrics

import (
	"maps"
	"slices"
	"strings"

	"handcar/spec/secret"
)

// Limits that keep a record small.
const (
	maxHyperparameters = 1000
	maxValueLength     = 500
	// maxRunsListed is how many runs' values of one hyperparameter are kept.
	maxRunsListed = 20
)

// hyperparameters holds each one by its name with dots, since Lightning gives some loggers a/b for a.b.
type hyperparameters struct {
	byName map[string]*hyperparameter
	// overLimit is set once one has been left out.
	overLimit bool
}

// hyperparameter has a value for each run of the one logger that it is taken from.
type hyperparameter struct {
	name   string
	runs   []runKey
	values []string
}

func (h *hyperparameters) set(credentials secret.Masker, run runKey, name, value string) {
	key := strings.ReplaceAll(name, "/", ".")
	p := h.byName[key]
	switch {
	case p == nil && (name == "" || len(name) > maxNameLength || len(h.byName) >= maxHyperparameters):
		h.overLimit = true
		return
	case p == nil || preferenceOf(run.from) < preferenceOf(p.runs[0].from):
		if p = (&hyperparameter{name: publicText(credentials, name)}); h.byName == nil {
			h.byName = map[string]*hyperparameter{}
		}
		h.byName[key] = p
	case run.from != p.runs[0].from:
		return
	}
	if secret.IsCredential(key[strings.LastIndexByte(key, '.')+1:], value) || secret.IsCredential(key, value) {
		value = secret.Withheld
	}
	if i := slices.Index(p.runs, run); i >= 0 {
		p.values[i] = publicText(credentials, value)
	} else if len(p.runs) < maxRunsListed {
		p.runs, p.values = append(p.runs, run), append(p.values, publicText(credentials, value))
	}
}

// over returns the hyperparameters, with those of earlier attempts that this one has not given.
func (h *hyperparameters) over(earlier map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, earlier)
	for _, p := range h.byName {
		var distinct []string
		for _, value := range p.values {
			if !slices.Contains(distinct, value) {
				distinct = append(distinct, value)
			}
		}
		all[p.name] = shorten(strings.Join(distinct, ","))
	}
	return all
}

// publicText makes a job's text fit for its record. It masks before it cuts, since half a credential is not recognised.
func publicText(credentials secret.Masker, text string) string {
	return shorten(credentials.Mask(text))
}

func shorten(text string) string {
	if len(text) > maxValueLength {
		text = strings.ToValidUTF8(text[:maxValueLength], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
