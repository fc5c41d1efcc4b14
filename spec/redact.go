package spec

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"handcar/spec/secret"
)

// AddCredentials makes known the credentials in a job's variables, commands, function and URLs.
func (job Job) AddCredentials(known *secret.Set) {
	dataset, model := valueOf(job.Dataset), valueOf(job.Model)
	for _, env := range [][]EnvVar{job.Env, dataset.Env, model.Env} {
		expanded, _ := Expand(env, nil)
		for i, v := range expanded {
			if known.AddVariable(v.Name, v.Value); env[i].Secret {
				known.Add(v.Name, v.Value)
			}
		}
	}
	for _, command := range [][]string{job.Command, job.ResumeArgs, dataset.Command, model.Command} {
		_, words := Expand(job.Env, command)
		known.AddText("a credential in the command", strings.Join(words, " "))
		secret.MaskArguments(words, known.AddVariable)
	}
	known.AddText("a credential in the function", job.Function)
	known.AddText("a credential in a URL", strings.Join(slices.Concat([]string{dataset.URI, model.URI}, job.Python.IndexURLs, job.Python.FindLinks, job.Python.With), " "))
}

// Redactor removes credentials from what is stored in the database or shown. What it returns is for
// people: a job is run, resumed and rerun from its private files.
type Redactor struct{ Known *secret.Set }

// NewRedactor returns a Redactor for the credentials of a job and of an environment, given as by os.Environ.
func NewRedactor(job Job, environ []string) *Redactor {
	known := &secret.Set{}
	known.AddEnviron(environ)
	job.AddCredentials(known)
	return &Redactor{known}
}

// String masks the credentials in s.
func (r *Redactor) String(s string) string { return r.Known.Mask(s) }

// JSON marshals v with each credential replaced by secret.Withheld. Names, labels and the like stay as they
// are, and the result unmarshals into v's type.
func (r *Redactor) JSON(v any) ([]byte, error) { return (&redaction{Redactor: r}).marshal(v) }

// Provenance is JSON for the paths, hashes and addresses that a record pins. It masks only inside URLs,
// because later commands follow the paths, and a folder may be named like somebody's password.
func (r *Redactor) Provenance(v any) ([]byte, error) {
	return (&redaction{Redactor: r, onlyURLs: true}).marshal(v)
}

// redaction is one pass over a JSON tree.
type redaction struct {
	*Redactor
	onlyURLs bool
	changed  bool
}

func (w *redaction) marshal(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err != nil || w.onlyURLs && !bytes.Contains(data, []byte("://")) {
		return data, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	if tree = w.walk(tree, false); !w.changed {
		return data, nil
	}
	return json.Marshal(tree)
}

// walk masks the strings under node, or all of their text when whole is set.
func (w *redaction) walk(node any, whole bool) any {
	switch node := node.(type) {
	case string:
		if node == "" || w.onlyURLs && !strings.Contains(node, "://") {
			return node
		}
		masked := secret.Withheld
		if !whole {
			if masked = w.String(node); masked == node || isTimestamp(node) {
				return node
			}
		}
		w.changed = true
		return masked
	case []any:
		if !w.onlyURLs {
			w.maskCommand(node)
		}
		for i := range node {
			node[i] = w.walk(node[i], whole)
		}
	case map[string]any:
		for key, child := range node {
			if withhold := whole || isCredentialField(node, key); withhold || !keepsText(key) {
				node[key] = w.walk(child, withhold)
			}
		}
	}
	return node
}

// isCredentialField reports whether all of an object's field is to be withheld.
func isCredentialField(object map[string]any, key string) bool {
	name, named := object["name"].(string)
	value, _ := object[key].(string)
	switch key {
	case corev1.LastAppliedConfigAnnotation:
		return true
	case "data": // of a Secret
		return named
	case "value": // of a variable
		return object["secret"] == true || secret.IsCredential(name, value)
	}
	return key == strings.ToUpper(key) && secret.IsCredential(key, value) // in a map of variables
}

func (w *redaction) maskCommand(list []any) {
	words := make([]string, len(list))
	for i, item := range list {
		word, isText := item.(string)
		if words[i] = word; !isText {
			return
		}
	}
	secret.MaskArguments(words, func(_, _ string) { w.changed = true })
	for i, word := range words {
		list[i] = word
	}
}

func isTimestamp(s string) bool {
	_, err := time.Parse(time.RFC3339, s)
	return err == nil
}

// keepsText reports whether a field identifies something or must stay parsable.
func keepsText(key string) bool {
	switch key {
	case "name", "namespace", "generateName", "kind", "apiVersion", "apiGroup", "labels", "key", "manager",
		"framework", "policy", "class", "runtimeClassName", "handler", "status", "reason", "requests", "limits", noteAfter:
		return true
	}
	return false
}
