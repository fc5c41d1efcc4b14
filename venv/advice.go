package venv

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// settingsForFlags gives, for each flag that uv advises, what does the same for a job.
var settingsForFlags = [][2]string{
	{"--index-strategy unsafe-best-match", "--index-strategy unsafe-best-match"},
	{"--prerelease=allow", "--with=--pre"},
	{"--native-tls", "UV_NATIVE_TLS=1"},
	{"--system-certs", "UV_SYSTEM_CERTS=1"},
	{"--no-build-isolation", "--with=--no-build-isolation"},
}

// adviceLog passes on uv's lines with its advice in Handcar's terms.
type adviceLog struct{ to io.Writer }

func (a adviceLog) Write(line []byte) (int, error) {
	text := string(line)
	for _, pair := range settingsForFlags {
		text = strings.ReplaceAll(text, "`"+pair[0]+"`", "`"+pair[1]+"`")
	}
	_, err := io.WriteString(a.to, text)
	return len(line), err
}

// buildFailure is uv's failure to build a source package, which has no name if its metadata was still unknown.
type buildFailure struct {
	error
	name string
}

func (f buildFailure) Unwrap() error { return f.error }

var failedBuild = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("Failed to (?:download and )?build `(?:([\\w.-]+)(?:==| @ ))?|The build backend returned an error")
})

// explain gives the line with which a build backend failed in place of uv's error, and adds the advice that works for a job.
func explain(err error, lines []string) error {
	output := strings.Join(lines, "\n")
	message, _, _ := strings.Cut(err.Error(), " hint:")
	message = strings.TrimSuffix(strings.NewReplacer(exportedName, "the project", " cause:", ":").Replace(message), ".")
	build := failedBuild().FindStringSubmatch(output)
	if build != nil {
		if before, _, _ := strings.Cut(output, "hint:"); strings.Contains(before, "[stderr]") {
			said := strings.Split(strings.TrimSpace(before), "\n")
			message = fmt.Sprintf("the build of %s failed: %s", cmp.Or(build[1], "a package"), strings.TrimSpace(said[len(said)-1]))
		}
	}
	i := slices.IndexFunc(settingsForFlags, func(pair [2]string) bool { return strings.Contains(output, "`"+pair[0]+"`") })
	switch {
	case i < 0:
	case strings.HasPrefix(settingsForFlags[i][1], "-"):
		message += "; uv's advice is to add " + settingsForFlags[i][1]
	default:
		message += "; uv's advice is to set " + settingsForFlags[i][1] + " in your shell"
	}
	if message != err.Error() {
		err = errors.New(message)
	}
	if build != nil {
		return buildFailure{err, normalize(build[1])}
	}
	return err
}

// naming says where the requirements that failed to resolve come from.
func (b *build) naming(err error) error {
	switch {
	case err == nil || b.plan.Source == "":
		return err
	case strings.Contains(err.Error(), "No solution found"):
		return fmt.Errorf("%w; change the requirements, which come from %s", err, b.plan.Source)
	}
	return fmt.Errorf("%w (the requirements come from %s)", err, b.plan.Source)
}
