package localbuild_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/venv/localbuild"
)

func sh(t require.TestingT, dir, script string) string {
	command := exec.Command("sh", "-ec", script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return strings.TrimSpace(string(output))
}

// build runs a script as the build of source, and returns what it printed too.
func build(t require.TestingT, source, dir, script string) (inputs localbuild.Inputs, written []string, output string) {
	trace, err := localbuild.Start(source, dir)
	require.NoError(t, err)
	output = sh(t, dir, script)
	inputs, written, err = trace.Finish(".", nil)
	require.NoError(t, err)
	return inputs, written, output
}

func TestAnEditCountsExactlyWhenTheBuildReadTheFile(t *testing.T) {
	names := []string{"setup.py", "pkg/__init__.py", "pkg/model.py", "csrc/a.c", "csrc/a.h", "README.md", "conf/base.yaml"}
	root := t.TempDir()
	blind, round := !localbuild.KeepsAccessTimes(root), 0
	rapid.Check(t, func(t *rapid.T) {
		round++
		source := filepath.Join(root, fmt.Sprint(round))
		for _, name := range names {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(source, name)), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(source, name), []byte("first"), 0o600))
		}
		trace, err := localbuild.Start(source, source+"-copy")
		require.NoError(t, err)
		read := map[string]bool{"setup.py": true}
		for _, name := range rapid.SliceOf(rapid.SampledFrom(names)).Draw(t, "read") {
			_, err := os.ReadFile(filepath.Join(source+"-copy", name))
			require.NoError(t, err)
			read[name] = true
		}
		inputs, _, err := trace.Finish(".", nil)
		require.NoError(t, err)
		require.True(t, inputs.Hold(source, nil))
		edited := rapid.SampledFrom(names).Draw(t, "edited")
		require.NoError(t, os.WriteFile(filepath.Join(source, edited), []byte("other"), 0o600))
		assert.Equal(t, !read[edited] && !blind, inputs.Hold(source, nil))
	})
}

func TestAFileThatTheBuildRewritesIsBothItsInputAndItsResult(t *testing.T) {
	source := t.TempDir()
	sh(t, source, "echo first >version.py")
	inputs, written, _ := build(t, source, t.TempDir(), "echo stamp >>version.py; mkdir -p build/temp.linux; touch build/temp.linux/a.o")
	assert.Equal(t, []string{"version.py"}, written)
	assert.Equal(t, "first", sh(t, source, "cat version.py"))
	sh(t, source, "echo stamp >>version.py")
	assert.True(t, inputs.Hold(source, nil), "as a retry finds it")
	sh(t, source, "echo edited >version.py")
	assert.False(t, inputs.Hold(source, nil))
}

func TestACopyWithLargeFilesIsCleanToGitAndTheyAreInputs(t *testing.T) {
	source := t.TempDir()
	sh(t, source, "head -c 2000000 /dev/zero >logo.png; git init -q; git add .; git -c user.name=a -c user.email=a@localhost commit -qm one; git tag v1; cp logo.png lib.a")
	inputs, _, output := build(t, source, t.TempDir(), "git describe --tags --dirty; cat lib.a >/dev/null")
	assert.Equal(t, "v1", output)
	assert.True(t, inputs.Hold(source, nil))
	sh(t, source, "echo more >>lib.a")
	assert.False(t, inputs.Hold(source, nil))
}

func TestASourceCountsEvenIfTheUsersOwnBuildOfItIsFresh(t *testing.T) {
	source := t.TempDir()
	sh(t, source, "git init -q; echo table.py >.gitignore; echo first >table.in; touch -t 202001010000 table.in; cp table.in table.py")
	inputs, _, _ := build(t, source, t.TempDir(), "if [ table.in -nt table.py ]; then cp table.in table.py; fi")
	sh(t, source, "echo other >table.in")
	assert.False(t, inputs.Hold(source, nil))
}

func TestABuildIsNotUsedAgainIfItWouldNowGiveSomethingElse(t *testing.T) {
	const compile = `cat $(find . -name '*.c') /dev/null >pkg/fast.so`
	for name, c := range map[string]struct{ project, build, change string }{
		"a listed module is added":       {"", "ls pkg >registry.py", "touch pkg/new.py"},
		"a listed module is removed":     {"", "ls pkg >registry.py", "rm pkg/model.py"},
		"a listed file is added":         {"mkdir conf", "ls conf >registry.py", "touch conf/new.yaml"},
		"a first source":                 {"", compile, "touch pkg/a.c"},
		"a source in a new subfolder":    {"mkdir -p csrc/a; echo a >csrc/a/a.c", compile, "mkdir csrc/b; touch csrc/b/b.c"},
		"a source in a new top folder":   {"", compile, "mkdir -p ops/b; touch ops/b/b.c"},
		"a copied script is added":       {"mkdir bin; echo a >bin/a.py", "cat bin/*.py", "touch bin/b.py"},
		"a file that was looked for":     {`echo 'exists("use-cuda")' >setup.py`, "test ! -e use-cuda", "touch use-cuda"},
		"a repository is made":           {"", "test ! -e .git", "git init -q"},
		"a source that make found fresh": {"mkdir lib; echo a >lib/a.c; echo a >lib/a.o; echo a.o: a.c >lib/Makefile", "make -C lib", "echo b >lib/a.c"},
		"a linked file":                  {"echo a >table.in", "ln table.in pkg/table.py", "echo b >table.in"},
		"the middle of a large file": {
			"head -c 2000000 /dev/zero >big.bin; touch -t 202001010000 big.bin", "cat big.bin >/dev/null", "echo a | dd of=big.bin bs=1 seek=1000000 conv=notrunc",
		},
	} {
		t.Run(name, func(t *testing.T) {
			source := t.TempDir()
			sh(t, source, "mkdir pkg; touch pkg/__init__.py pkg/model.py; "+c.project)
			inputs, _, _ := build(t, source, t.TempDir(), c.build)
			require.True(t, inputs.Hold(source, nil))
			sh(t, source, c.change)
			assert.False(t, inputs.Hold(source, nil))
		})
	}
}

func TestNewPythonCodeAndResultsCompileNothing(t *testing.T) {
	source := t.TempDir()
	sh(t, source, "mkdir pkg conf; touch pkg/__init__.py; echo a >pkg/a.c; echo a >README.md")
	inputs, _, _ := build(t, source, t.TempDir(), "find .; cat README.md pkg/a.c >pkg/fast.so")
	sh(t, source, "mkdir pkg/layers runs; touch pkg/new.py pkg/layers/__init__.py eval.py conf/new.yaml runs/notes.md")
	assert.Equal(t, localbuild.KeepsAccessTimes(source), inputs.Hold(source, nil))
}
