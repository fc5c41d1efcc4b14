package commands

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v2"
)

// executeHere runs a command line in this process, with files for its streams.
func executeHere(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var files [3]*os.File
	for i := range files {
		file, err := os.CreateTemp(t.TempDir(), "stream")
		require.NoError(t, err)
		defer file.Close()
		files[i] = file
	}
	code = execute(t.Context(), newStreams(files[0], files[1], files[2]), append([]string{"handcar"}, args...))
	read := func(file *os.File) string {
		data, err := os.ReadFile(file.Name())
		require.NoError(t, err)
		return string(data)
	}
	return code, read(files[1]), read(files[2])
}

func useNewHome(t *testing.T) string {
	home := filepath.Join(t.TempDir(), "home")
	t.Setenv("HANDCAR_HOME", home)
	return home
}

func TestResultsGoToOutputAndRemarksToError(t *testing.T) {
	useNewHome(t)
	for typed, want := range map[string]struct {
		code           int
		stdout, stderr string
	}{
		"list":         {0, "", "handcar: no jobs match\n"},
		"list -o json": {0, "[]\n", ""},
		"stop":         {exitBadInput, "", "handcar: name the jobs, or select them with --all or -l, but not both\n"},
		"get":          {exitBadInput, "", "handcar: an argument is missing; write handcar get NAME\n"},
	} {
		code, stdout, stderr := executeHere(t, strings.Fields(typed)...)
		assert.Equal(t, []any{want.code, want.stdout, want.stderr}, []any{code, stdout, stderr}, typed)
	}
}

func TestNoCommandIgnoresASurplusArgument(t *testing.T) {
	home := useNewHome(t)
	checked := 0
	var visit func(path []string, commands []*cli.Command)
	visit = func(path []string, commands []*cli.Command) {
		for _, command := range commands {
			path := append(slices.Clone(path), command.Name)
			takesAnyNumber := command.Hidden || command.Name == "note" || ownsTail(command) || strings.Contains(command.ArgsUsage, "...")
			if visit(path, command.Subcommands); takesAnyNumber || len(command.Subcommands) > 0 {
				continue
			}
			code, stdout, stderr := executeHere(t, append(path, "a", "b", "c", "d")...)
			assert.Equal(t, exitBadInput, code, path)
			assert.Contains(t, stderr, "is one argument too many", path)
			assert.Empty(t, stdout, path)
			checked++
		}
	}
	visit(nil, append(newApp(&streams{}).Commands, &cli.Command{Name: "version"}))
	visit([]string{"sweep"}, sweepVerbs(&streams{}).Commands)
	assert.Greater(t, checked, 25)
	assert.NoDirExists(t, home, "a refused command makes nothing")
}
