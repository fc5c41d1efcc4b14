package ssh

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestEditsGiveTheNewFileAndCarryLittleMoreThanWhatChanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var base []byte
		for i := range rapid.IntRange(0, 500).Draw(t, "lines") {
			base = fmt.Appendln(base, "a line whose number is", i)
		}
		next, allowed := slices.Clone(base), 64
		for range rapid.IntRange(0, 4).Draw(t, "changes") {
			from := rapid.IntRange(0, len(next)).Draw(t, "from")
			added := rapid.SliceOf(rapid.Byte()).Draw(t, "added")
			next, allowed = slices.Replace(next, from, rapid.IntRange(from, len(next)).Draw(t, "to"), added...), allowed+len(added)+128
		}
		edits, small := editsBetween(base, next)
		require.True(t, small)
		made, err := io.ReadAll(applyEdits(base, edits))
		require.NoError(t, err)
		require.True(t, bytes.Equal(next, made))
		for _, e := range edits {
			allowed -= len(e.New)
		}
		require.GreaterOrEqual(t, allowed, 0)
	})
}
