// Package scrub finds a job's credentials in its logs and files, so that an export can do without them.
// It finds values as they were given, and a Secret's in base64; what a job has reworded, it cannot.
package scrub

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"handcar/spec"
)

// Streams are searched in pieces, which overlap by more than any credential's length.
const (
	pieceSize = 1 << 20
	overlap   = 64 << 10
)

// Scrubber knows one job's credentials. It is not safe for concurrent use.
type Scrubber struct {
	redactor *spec.Redactor
	values   [][]byte
	buffer   []byte
}

// loginPattern finds a URL's password, or a lone user name that is long enough to be a token.
var loginPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:://[^/?#\s"'<>:]*:([^/?#\s"'<>]+)|https?://([^/?#\s"'<>:]{16,}))@`)
})

// New learns the credentials of the job, of variables given as by os.Environ, and of the URLs in those
// variables and in text.
func New(job spec.Job, environ []string, text string) *Scrubber {
	environ = slices.Clone(environ)
	learn := func(value string) { environ = append(environ, "PASSWORD="+value) }
	for _, login := range loginPattern().FindAllStringSubmatch(text+" "+strings.Join(environ, " "), -1) {
		// A reference such as ${TOKEN} or {token} only names a credential.
		if password := cmp.Or(login[1], login[2]); !strings.HasPrefix(password, "$") && !strings.Contains(password, "{") {
			plain, _ := url.PathUnescape(password) // one that is not escaped properly is known as typed
			learn(password)
			learn(plain)
		}
	}
	declared := [][]spec.EnvVar{job.Env}
	for _, init := range []*spec.Initializer{job.Dataset, job.Model} {
		if init != nil {
			declared = append(declared, init.Env)
		}
	}
	for _, env := range declared {
		expanded, _ := spec.Expand(env, nil)
		for i, variable := range env {
			if variable.Secret || spec.IsCredential(variable.Name) {
				learn(expanded[i].Value)
			}
		}
	}
	for _, value := range spec.Credentials(job, nil).Values() {
		learn(value)
	}
	// The manifest that declared a Secret may be one of the project's files.
	for _, secret := range job.Secrets {
		for _, value := range secret.Data {
			learn(value)
			learn(base64.StdEncoding.EncodeToString([]byte(value)))
		}
	}
	s := &Scrubber{redactor: spec.NewRedactor(spec.Job{}, environ)}
	// The redactor has the word on which values are credentials, and which too ordinary to search for.
	for _, entry := range environ {
		_, value, _ := strings.Cut(entry, "=")
		if value = strings.TrimSpace(value); value != spec.Withheld && s.redactor.String(value) == spec.Withheld {
			s.values = append(s.values, []byte(value))
		}
	}
	slices.SortFunc(s.values, func(a, b []byte) int { return cmp.Or(len(b)-len(a), bytes.Compare(a, b)) })
	s.values = slices.CompactFunc(s.values, bytes.Equal)
	return s
}

// Variables reads the assignments of a .env file, in the form of os.Environ.
func Variables(text string) (environ []string) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		value = strings.TrimSpace(value)
		end := " #"
		if strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'") {
			end, value = value[:1], value[1:]
		}
		value, _, _ = strings.Cut(value, end)
		environ = append(environ, strings.TrimSpace(name)+"="+value)
	}
	return environ
}

// Mask replaces the known values, and nothing else: in code, what looks like a URL's password may be a template.
func (s *Scrubber) Mask(data []byte) []byte {
	for _, value := range s.values {
		data = bytes.ReplaceAll(data, value, []byte(spec.Withheld))
	}
	return data
}

// JSON is spec.Redactor's, for the known values.
func (s *Scrubber) JSON(value any) ([]byte, error) { return s.redactor.JSON(value) }

// Holds reports whether a known value occurs in the stream.
func (s *Scrubber) Holds(from io.Reader) (found bool, err error) {
	if len(s.values) == 0 {
		return false, nil
	}
	err = s.pass(io.Discard, from, func(piece []byte) []byte {
		found = found || slices.ContainsFunc(s.values, func(value []byte) bool { return bytes.Contains(piece, value) })
		return piece
	})
	return found, err
}

// CopyLog copies a log without the known values, and without the credentials of any URL in it.
func (s *Scrubber) CopyLog(to io.Writer, from io.Reader) error {
	return s.pass(to, from, func(piece []byte) []byte { return []byte(s.redactor.String(string(piece))) })
}

// pass copies the stream through edit, which sees the end of each piece again at the start of the next.
func (s *Scrubber) pass(to io.Writer, from io.Reader, edit func([]byte) []byte) error {
	if s.buffer == nil {
		s.buffer = make([]byte, pieceSize)
	}
	for held := 0; ; {
		n, err := io.ReadFull(from, s.buffer[held:])
		last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return err
		}
		piece := edit(s.buffer[:held+n])
		if held = min(overlap, len(piece)); last {
			held = 0
		}
		if _, err := to.Write(piece[:len(piece)-held]); err != nil || last {
			return err
		}
		copy(s.buffer, piece[len(piece)-held:])
	}
}
