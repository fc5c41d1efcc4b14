package venv

import (
	"bytes"
	"io"
	"net/url"
	"regexp"
	"strings"
	"sync"
)

var (
	loginURL  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(https?://)([^/\s"']+)@([^\s"',]*)`) })
	reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[A-Z0-9_]+\}`) })
)

// shortestSecret keeps a value such as "1" or "true" from being taken for a secret wherever it occurs.
const shortestSecret = 8

func isSecretName(name string) bool {
	for _, suffix := range []string{"TOKEN", "SECRET", "PASSWORD", "_KEY"} {
		if strings.HasSuffix(name, suffix) {
			return true
		}
	}
	return false
}

// hide makes text fit to store: URLs lose their user and password, and a secret variable's value
// elsewhere in a URL becomes ${NAME}, which expand reverses.
func (v variables) hide(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	if strings.Contains(text, "@") {
		text = loginURL().ReplaceAllString(text, "$1$3")
	}
	for name, value := range v {
		if len(value) >= shortestSecret && isSecretName(name) && strings.Contains(text, value) {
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
	to      io.Writer
	vars    variables
	values  *strings.Replacer
	pending []byte
	lines   []string
}

func newMaskedLog(to io.Writer, vars variables, known logins) *maskedLog {
	var pairs []string
	mask := func(value string) {
		if len(value) >= shortestSecret {
			pairs = append(pairs, value, "****")
		}
	}
	for name, value := range vars {
		if isSecretName(name) {
			mask(value)
		}
	}
	for _, login := range known {
		password, _ := login.User.Password()
		mask(password)
	}
	return &maskedLog{to: to, vars: vars, values: strings.NewReplacer(pairs...)}
}

func (m *maskedLog) Write(data []byte) (int, error) {
	m.pending = append(m.pending, data...)
	for {
		line, rest, whole := bytes.Cut(m.pending, []byte("\n"))
		if !whole {
			return len(data), nil
		}
		m.pending = rest
		masked := m.values.Replace(m.vars.hide(string(line)))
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
