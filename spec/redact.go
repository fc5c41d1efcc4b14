package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
)

// Withheld stands where a credential was. It is valid inside a URL.
const Withheld = "**withheld**"

// IsCredential reports whether a variable's name marks its value as a credential.
func IsCredential(name string) bool {
	name = strings.ToUpper(name)
	return slices.ContainsFunc([]string{"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "_KEY", "APIKEY", "ACCESS_KEY_ID"},
		func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// Redactor removes credentials from what is stored or shown.
type Redactor struct{ values []string }

// NewRedactor returns a Redactor that knows the credentials of a job and of an environment, given
// as by os.Environ.
func NewRedactor(job Job, environ []string) *Redactor {
	r := &Redactor{}
	for _, env := range [][]EnvVar{job.Env, valueOf(job.Dataset).Env, valueOf(job.Model).Env} {
		expanded, _ := Expand(env, nil)
		for i, v := range env {
			if v.Secret || IsCredential(v.Name) {
				r.learn(expanded[i].Value)
			}
		}
	}
	for _, pair := range environ {
		if name, value, _ := strings.Cut(pair, "="); IsCredential(name) {
			r.learn(value)
		}
	}
	for _, value := range TypedCredentials(job) {
		r.learn(value)
	}
	r.learnFunction(job)
	// Longest first, so that a value that holds another goes whole.
	slices.SortFunc(r.values, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	r.values = slices.Compact(r.values)
	return r
}

// learn passes over short values, words and numbers, such as "true" or "4096", which ordinary text holds too.
func (r *Redactor) learn(value string) {
	value = strings.TrimSpace(value)
	ordinary := strings.TrimFunc(value, unicode.IsLetter) == "" || isDecimal(value)
	if len(value) > 8 || len(value) > 5 && !ordinary {
		r.values = append(r.values, value, Literal(value))
	}
}

// String masks the known values in s, and the credentials of any URL in it.
func (r *Redactor) String(s string) string {
	for _, value := range r.values {
		s = strings.ReplaceAll(s, value, Withheld)
	}
	return maskURLs(s)
}

var (
	userinfoPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\w+.-]+://[^/?#\s"<>]+@`) })
	signedPattern   = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)([?&](?:[\w-]*(?:signature|credential|token|secret|password|[_-]key|apikey|accesskeyid)|sig|key)=)[^&#\s"'<>]+`)
	})
)

func maskURLs(s string) string {
	if !strings.Contains(s, "://") {
		return s
	}
	if strings.Contains(s, "@") {
		s = userinfoPattern().ReplaceAllStringFunc(s, maskUserinfo)
	}
	if strings.Contains(s, "?") {
		s = signedPattern().ReplaceAllString(s, "${1}"+Withheld)
	}
	return s
}

// maskUserinfo takes scheme://userinfo@. A lone name is a token only over HTTP: in ssh://git@host
// and hf://gpt2@main it is none.
func maskUserinfo(prefix string) string {
	scheme, userinfo, _ := strings.Cut(strings.TrimSuffix(prefix, "@"), "://")
	user, password, _ := strings.Cut(userinfo, ":")
	switch {
	case password != "" && password != "x-oauth-basic":
		return scheme + "://" + user + ":" + Withheld + "@"
	case strings.Contains(strings.ToLower(scheme), "http"):
		return scheme + "://" + Withheld + "@"
	}
	return prefix
}

// JSON marshals v with each credential replaced by Withheld. Names, labels and the like stay as they
// are, and the result unmarshals into v's type.
func (r *Redactor) JSON(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	w := redaction{Redactor: r}
	if tree = w.walk(tree, false); !w.changed {
		return data, nil
	}
	return json.Marshal(tree)
}

// redaction is one pass over a JSON tree.
type redaction struct {
	*Redactor
	changed bool
}

// walk masks the strings under node, or all of their text when whole is set.
func (w *redaction) walk(node any, whole bool) any {
	switch node := node.(type) {
	case string:
		masked := w.String(node)
		if whole && node != "" {
			masked = Withheld
		} else if masked == node || isTimestamp(node) {
			return node
		}
		w.changed = true
		return masked
	case []any:
		w.maskCommand(node)
		for i := range node {
			node[i] = w.walk(node[i], whole)
		}
	case map[string]any:
		name, named := node["name"].(string)
		for key, child := range node {
			withhold := whole || key == corev1.LastAppliedConfigAnnotation ||
				key == "value" && (node["secret"] == true || IsCredential(name)) ||
				key == "data" && named || // a Secret
				key == strings.ToUpper(key) && IsCredential(key) // a map of variables
			if withhold || !keepsText(key) {
				node[key] = w.walk(child, withhold)
			}
		}
	}
	return node
}

// maskCommand goes by position, so it also finds a credential that is too short to search for.
func (w *redaction) maskCommand(list []any) {
	words := make([]string, len(list))
	for i, item := range list {
		word, isText := item.(string)
		if words[i] = word; !isText {
			return
		}
	}
	maskArguments(words, false, func(string) { w.changed = true })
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
