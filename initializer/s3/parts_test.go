package s3

import (
	"bytes"
	"crypto/md5"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestPartsHashedAbreastGiveTheSumOfPartsHashedInTurn(t *testing.T) {
	noise := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	rapid.Check(t, func(t *rapid.T) {
		size, parts := rapid.IntRange(1, 200_000).Draw(t, "size"), rapid.IntRange(1, 40).Draw(t, "parts")
		data := noise[:(parts-1)*size+rapid.IntRange(1, size).Draw(t, "last")]
		var sums []byte
		for part := range slices.Chunk(data, size) {
			sum := md5.Sum(part)
			sums = append(sums, sum[:]...)
		}
		found, err := md5OfParts(bytes.NewReader(data), int64(parts), int64(size))
		require.NoError(t, err)
		require.Equal(t, md5.Sum(sums), [md5.Size]byte(found))
	})
}
