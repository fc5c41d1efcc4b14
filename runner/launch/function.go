package launch

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"handcar/spec"
)

// writeFunction puts the job's function in a file outside its outputs, and has the command run that.
func (p *planner) writeFunction(command []string) ([]string, error) {
	source, err := RewriteWorkspace(p.job, p.site.Workspace, p.job.Function)
	if err != nil {
		return nil, err
	}
	// Python imports from the file's folder first, so that holds nothing else.
	file := filepath.Join(p.site.Scratch, "function", command[1])
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(source), 0o600)); err != nil {
		return nil, fmt.Errorf("write the function's file: %w", err)
	}
	command[1], p.importsFromDir = spec.Literal(file), true
	return command, nil
}

// functionStart opens the here-document in which the Kubeflow SDK's bash script holds a function.
const functionStart = "read -r -d '' SCRIPT << EOM\n"

// functionScript splits that script into the package installation, the here-document, the file it
// is written to and the program that runs it.
var functionScript = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^(.*?)(` + functionStart + `.*\nEOM\n)printf "%s" "\$SCRIPT" > "([^"\n]+)"\n([^"\n]+) "[^"\n]+"\s*$`)
})

// isolateFunction adapts the SDK's script to nodes that share a disk. As generated, each of them
// would install the same packages into one virtualenv, and write the function over the file that
// defined it. Here the first installs while the rest wait, and each writes to a folder of its own.
func (p *planner) isolateFunction(command []string) ([]string, error) {
	i := slices.IndexFunc(command, func(word string) bool { return strings.Contains(word, functionStart) })
	if i < 0 {
		return command, nil
	}
	parts := functionScript().FindStringSubmatch(command[i])
	if parts == nil {
		return command, nil
	}
	install, heredoc, file, program := parts[1], parts[2], path.Base(parts[3]), parts[4]
	shared, err := os.MkdirTemp(p.site.Scratch, "function-")
	if err != nil {
		return nil, fmt.Errorf("make a folder for the function: %w", err)
	}

	// The script has yet to pass Kubernetes' expansion, which turns $$$$ into bash's $$.
	script := "handcar_shared=" + spec.Literal(shellQuote(shared)) + "\n" +
		`handcar_own="$handcar_shared/$$$$"` + "\n" +
		`mkdir -p "$handcar_own" || exit` + "\n"
	if strings.Contains(install, "\nPACKAGES=(") {
		// The script tries pip's --user first, which must not reach the user's own packages.
		install = `export PYTHONUSERBASE="$handcar_shared/user"` + "\n" +
			`if mkdir "$handcar_shared/installing" 2>/dev/null; then` + "\n" +
			pipLog().ReplaceAllLiteralString(install, `LOG_FILE="$handcar_own/pip_install.log"`) +
			`: > "$handcar_shared/installed"` + "\nfi\n" +
			`until [ -e "$handcar_shared/installed" ]; do sleep 0.1; done` + "\n"
	}
	// exec lets the program itself, not bash, answer a request to stop.
	target := `"$handcar_own/` + file + `"`
	command[i] = script + install + heredoc + `printf "%s" "$SCRIPT" > ` + target + "\nexec " + program + " " + target
	p.importsFromDir = true
	return command, nil
}

var pipLog = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^LOG_FILE=".*"$`) })

func shellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
