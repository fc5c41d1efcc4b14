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

// splitFunctionScript returns that script's place in a command and its groups, or no groups.
func splitFunctionScript(command []string) (i int, parts []string) {
	if i = slices.IndexFunc(command, func(word string) bool { return strings.Contains(word, functionStart) }); i < 0 {
		return i, nil
	}
	return i, functionScript().FindStringSubmatch(command[i])
}

// runOwnCopy ends the script, once that has made $handcar_own.
// exec lets the program itself, not bash, answer a request to stop.
func runOwnCopy(parts []string) string {
	heredoc, target, program := parts[2], `"$handcar_own/`+path.Base(parts[3])+`"`, parts[4]
	return heredoc + `printf "%s" "$SCRIPT" > ` + target + "\nexec " + program + " " + target
}

// IsolateInPod adapts the SDK's script to pods that share a working directory, where one node would
// empty the function's file as another reads it. Any other command is returned as it is.
func IsolateInPod(command []string) []string {
	i, parts := splitFunctionScript(command)
	if parts == nil {
		return command
	}
	command = slices.Clone(command)
	command[i] = `handcar_own="$(mktemp -d)" || exit` + "\n" + `export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"` + "\n" +
		parts[1] + runOwnCopy(parts)
	return command
}

// isolateFunction adapts the SDK's script to nodes that share a disk. As generated, each of them
// would install the same packages into one virtualenv, and write the function over the file that
// defined it. Here the first installs while the rest wait, and each writes to a folder of its own.
func (p *planner) isolateFunction(command []string) ([]string, error) {
	i, parts := splitFunctionScript(command)
	if parts == nil {
		return command, nil
	}
	install := parts[1]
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
	command[i] = script + install + runOwnCopy(parts)
	p.importsFromDir = true
	return command, nil
}

var pipLog = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^LOG_FILE=".*"$`) })

func shellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
