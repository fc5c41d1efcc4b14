package local

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner"
	"handcar/spec"
)

// oneLog answers for every step with the same file, read as a job's log is.
type oneLog struct {
	runner.Records
	path string
}

func (l oneLog) Logs(_ context.Context, _ spec.ID, options runner.LogOptions, out io.Writer) error {
	reader := &logReader{path: l.path, part: options}
	defer func() { _ = reader.file.Close() }() // it may never have been opened
	return reader.copyTo(out)
}

func logOf(t *testing.T, text string) oneLog {
	path := filepath.Join(t.TempDir(), "step.log")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return oneLog{path: path}
}

func TestLastLinesAreWhatATerminalWouldHaveLeft(t *testing.T) {
	log := logOf(t, strings.Repeat("early\n", 10_000)+" 10%\r 50%\r100%\r\n\n\x1b[31mred\x1b[0m\n  bell\a \xff")
	assert.Equal(t, []string{"100%", "red", "  bell  \ufffd"}, runner.LastLines(t.Context(), log, spec.ID{}, "", 3))
	assert.Empty(t, runner.LastLines(t.Context(), oneLog{path: log.path + ".missing"}, spec.ID{}, "", 3))
}

func TestOnlyALogWithAnOpenLineEndsMidLine(t *testing.T) {
	for text, want := range map[string]bool{"": false, "done\n": false, "done\n50%": true} {
		assert.Equal(t, want, runner.EndsMidLine(t.Context(), logOf(t, text), spec.ID{}), text)
	}
}
