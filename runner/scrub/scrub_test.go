package scrub

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
)

func TestCredentialIsFoundAcrossTheEdgeOfAPiece(t *testing.T) {
	const token = "hf_0123456789"
	s := New(spec.Job{}, []string{"HF_TOKEN=" + token}, "")
	for _, edge := range []int{pieceSize - overlap, pieceSize, 2*pieceSize - overlap} {
		for _, before := range []int{0, 1, len(token) - 1, len(token)} {
			filler := strings.Repeat("\xff", edge-before)
			var masked strings.Builder
			require.NoError(t, s.CopyLog(&masked, strings.NewReader(filler+token+" end")))
			assert.True(t, masked.String() == filler+spec.Withheld+" end", "%d bytes before %d", before, edge)
			found, err := s.Holds(strings.NewReader(filler + token))
			require.NoError(t, err)
			assert.True(t, found)
		}
	}
}

func TestCodeKeepsWhatOnlyLooksLikeACredential(t *testing.T) {
	const code = `url = f"https://{user}:{password}@host" or "https://me:${INDEX_TOKEN}@host" or "https://someone-else@host"; flag = "true"`
	s := New(spec.Job{}, []string{"USE_TOKEN=true", "USER=someone-else"}, code+" https://me:p%40ss-word@host")
	assert.Equal(t, code, string(s.Mask([]byte(code))))
	assert.Equal(t, spec.Withheld+" "+spec.Withheld, string(s.Mask([]byte("p%40ss-word p@ss-word"))))
}

func TestVariablesAreReadAsPeopleWriteThem(t *testing.T) {
	found := Variables("\uFEFFA=one\r\nexport B = \"two #2\" # note\nC='three'\nD=four # note\n")
	assert.Equal(t, []string{"A=one", "B=two #2", "C=three", "D=four"}, found)
}
