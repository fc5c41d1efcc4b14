package venv

import (
	"bytes"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"handcar/spec/secret"
)

var (
	loginURL  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(https?://)([^/\s"']+)@([^\s"',]*)`) })
	reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[A-Z0-9_]+\}`) })
)

// hide makes text fit to store: URLs lose their user and password, and a variable's credential
// elsewhere in a URL becomes ${NAME}, which expand reverses.
func (v variables) hide(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	if strings.Contains(text, "@") {
		text = loginURL().ReplaceAllString(text, "$1$3")
	}
	// In the order of their names, so that the same one is chosen whenever two have the same value.
	for _, name := range slices.Sorted(maps.Keys(v)) {
		if value := v[name]; secret.IsDistinctive(value) && strings.Contains(text, value) && secret.IsCredential(name, value) {
			// Only a whole path segment or query value of a web address: a weak password is also an ordinary word.
			part := regexp.MustCompile(`(https?://[^\s"'/]+[^\s"']*[/=])` + regexp.QuoteMeta(value) + `([/&#\s"']|$)`)
			text = part.ReplaceAllString(text, "${1}$${"+name+"}${2}")
		}
	}
	return text
}

func (v variables) hideAll(texts []string) (hidden []string) {
	for _, text := range texts {
		hidden = append(hidden, v.hide(text))
	}
	return hidden
}

// expand replaces ${NAME} as pip does, leaving one that is not set.
func (v variables) expand(text string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return reference().ReplaceAllStringFunc(text, func(match string) string {
		if value, ok := v[match[2:len(match)-1]]; ok {
			return value
		}
		return match
	})
}

// logins are URLs that carry a user and password.
type logins []*url.URL

func findLogins(texts ...string) (found logins) {
	for _, text := range texts {
		for _, match := range loginURL().FindAllString(text, -1) {
			if login, err := url.Parse(match); err == nil {
				found = append(found, login)
			}
		}
	}
	return found
}

// authorize gives a URL the login of the closest one with the same scheme, host and port.
func (l logins) authorize(address string) string {
	target, err := url.Parse(address)
	if err != nil {
		return address
	}
	best := -1
	for _, login := range l {
		shared := 0
		for shared < min(len(login.Path), len(target.Path)) && login.Path[shared] == target.Path[shared] {
			shared++
		}
		if login.Scheme == target.Scheme && login.Host == target.Host && shared > best {
			best, target.User = shared, login.User
		}
	}
	if best < 0 {
		return address
	}
	return target.String()
}

// maskedLog passes on whole lines without their credentials, and keeps them for the error message.
type maskedLog struct {
	to          io.Writer
	vars        variables
	credentials secret.Set
	pending     []byte
	lines       []string
}

func newMaskedLog(to io.Writer, vars variables, known logins) *maskedLog {
	m := &maskedLog{to: to, vars: vars}
	for name, value := range vars {
		m.credentials.AddVariable(name, value)
	}
	for _, login := range known {
		password, _ := login.User.Password()
		m.credentials.Add("an index's password", password)
	}
	return m
}

func (m *maskedLog) Write(data []byte) (int, error) {
	m.pending = append(m.pending, data...)
	for {
		line, rest, whole := bytes.Cut(m.pending, []byte("\n"))
		if !whole {
			return len(data), nil
		}
		m.pending = rest
		masked := m.credentials.Mask(m.vars.hide(string(line)))
		m.lines = append(m.lines, masked)
		if _, err := io.WriteString(m.to, masked+"\n"); err != nil {
			return 0, err
		}
	}
}

func (m *maskedLog) flush() {
	if len(m.pending) > 0 {
		_, _ = m.Write([]byte("\n")) // the process's own result is the one to report
	}
}

// cause joins the lines from the first error on into one of bounded length.
func (m *maskedLog) cause() string {
	start := max(len(m.lines)-1, 0)
	for i, line := range m.lines {
		line = strings.ToLower(strings.TrimSpace(line))
		if strings.HasPrefix(line, "error:") || strings.HasPrefix(line, "×") {
			start = i
			break
		}
	}
	decoration := strings.NewReplacer("×", "", "╰─▶", "", "├─▶", "", "│", "", "error:", "", "ERROR:", "")
	cause := []rune(strings.Join(strings.Fields(decoration.Replace(strings.Join(m.lines[start:], " "))), " "))
	if len(cause) > 400 {
		return string(cause[:400]) + "…"
	}
	return string(cause)
}
