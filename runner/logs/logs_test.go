package logs_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/runner/logs"
)

func logOf(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "step.log")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestTheTailIsTheLastLinesWhereverBlocksEnd(t *testing.T) {
	const block = 64 << 10
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"\n", "\n", "a", "\r", "\xff", strings.Repeat("x", block-1), strings.Repeat("x", block)}), 0, 10)
	for seed := range 100 {
		text := strings.Join(pieces.Example(seed), "")
		lines := slices.Collect(strings.Lines(text))
		file, err := os.Open(logOf(t, text))
		require.NoError(t, err)
		for count := range len(lines) + 2 {
			offset, err := logs.TailOffset(file, count)
			require.NoError(t, err)
			require.Len(t, strings.Join(lines[:max(0, len(lines)-count)], ""), int(offset), "seed %d, count %d", seed, count)
		}
		require.NoError(t, file.Close())
	}
}

func TestLastLinesAreWhatATerminalWouldHaveLeft(t *testing.T) {
	path := logOf(t, strings.Repeat("early\n", 10_000)+" 10%\r 50%\r100%\r\n\n\x1b[31mred\x1b[0m\n  bell\a \xff")
	assert.Equal(t, []string{"100%", "red", "  bell  \ufffd"}, logs.LastLines(path, 3))
	assert.Empty(t, logs.LastLines(path+".missing", 3))
}

func TestOnlyALogWithAnOpenLineEndsMidLine(t *testing.T) {
	for text, want := range map[string]bool{"": false, "done\n": false, "done\n50%": true} {
		assert.Equal(t, want, logs.EndsMidLine(logOf(t, text)), text)
	}
}
