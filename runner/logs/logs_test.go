package logs_test

import (
	"bytes"
	"encoding/json"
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

func TestEscapeSequencesAreStrippedAndTextIsKept(t *testing.T) {
	for text, want := range map[string]string{
		"plain é [0m":                               "plain é [0m",
		"\x1b[1;38;5;196mloss\x1b[0m 0.5":           "loss 0.5",
		"\x1b[?25l\x1b[2K\x1b[A\x1b(B\x1b=up":       "up",
		"\x1b]0;a title\a1":                         "1",
		"\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\": "link",
		"\x1b]never ended\nnext":                    "\nnext",
		"cut \x1b[3":                                "cut ",
		"\x1bé":                                     "é",
	} {
		assert.Equal(t, want, logs.StripEscapes(text), "%q", text)
	}
}

func TestJSONHoldsEachLineWhereverPiecesEnd(t *testing.T) {
	const piece = 64 << 10
	parts := rapid.SliceOfN(rapid.SampledFrom([]string{
		"\n", "\r\n", `"<\`, "€", "😀", "\xf0\x9f", strings.Repeat("x", piece-2), strings.Repeat("x", piece-1), strings.Repeat("x", piece),
	}), 0, 8)
	for seed := range 150 {
		text := strings.Join(parts.Example(seed), "")
		want := []string{}
		for line := range strings.Lines(text) {
			want = append(want, string([]rune(line)))
		}
		var printed bytes.Buffer
		require.NoError(t, logs.CopyAsJSON(&printed, strings.NewReader(text)))
		var got []string
		require.NoError(t, json.Unmarshal(printed.Bytes(), &got), "seed %d", seed)
		require.True(t, slices.Equal(want, got), "seed %d", seed)
	}
}

// longestWrite discards what is written to it.
type longestWrite int

func (w *longestWrite) Write(data []byte) (int, error) {
	*w = max(*w, longestWrite(len(data)))
	return len(data), nil
}

func TestAHugeLineIsPassedOnInPieces(t *testing.T) {
	var longest longestWrite
	require.NoError(t, logs.CopyAsJSON(&longest, strings.NewReader(strings.Repeat("x", 20<<20))))
	assert.Less(t, int(longest), 1<<20)
}

func TestRedrawsAreNotLinesOfTheTail(t *testing.T) {
	for name, redraw := range map[string]string{
		"tqdm": "\n\rinner 50%\x1b[A", "three bars": "\n\n\rinnermost\x1b[A\x1b[A", "rich": "\nsecond\nthird\r\x1b[2A\x1b[2Kfirst", "by line": "\nnext\x1b[1F",
	} {
		wanted := "epoch 1\nouter" + strings.Repeat(redraw, 30_000) + "\repoch 2\ndone\n"
		file, err := os.Open(logOf(t, "\x1b[31mearlier\x1b[0m\n"+wanted))
		require.NoError(t, err)
		offset, err := logs.TailOffset(file, 3)
		require.NoError(t, err)
		assert.EqualValues(t, len("\x1b[31mearlier\x1b[0m\n"), offset, name)
		require.NoError(t, file.Close())
	}
}
