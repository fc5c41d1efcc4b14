package venv

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestRequiresPythonIsReadAsPEP440Says(t *testing.T) {
	for text, versions := range map[string]struct{ allowed, refused string }{
		">=3.9, <3.12": {"3.11.9", "3.12.0"}, "~=3.10": {"3.13.1", "3.9.9"}, "~=3.10.2": {"3.10.5", "3.11.0"},
		"==3.11.*": {"3.11.7", "3.1.1"}, "==3.11": {"3.11.0", "3.11.7"}, "!=3.10.*": {"3.11.0", "3.10.4"},
		">3.10": {"3.10.1", "3.10.0"}, "3.1": {"3.1.4", "3.12.0"},
	} {
		clauses, err := parseSpecifier(text)
		require.NoError(t, err)
		assert.True(t, clauses.allows(versions.allowed), text)
		assert.False(t, clauses.allows(versions.refused), text)
	}
	_, err := parseSpecifier("=>3.10")
	assert.Error(t, err)
}

func TestTheMostSpecificWheelWinsInAnyOrder(t *testing.T) {
	ranked := []string{
		"a-1-py3-none-any.whl", "a-1-2-py3-none-any.whl", "a-1-py3-none-manylinux_2_28_x86_64.whl", "a-1-cp37-abi3-manylinux_2_28_x86_64.whl",
		"a-1-cp310-abi3-manylinux_2_28_x86_64.whl", "a-1-cp311-cp311-manylinux2014_x86_64.whl", "a-1-cp311-cp311-manylinux_2_28_x86_64.whl",
	}
	rapid.Check(t, func(t *rapid.T) {
		chosen := rapid.SliceOfN(rapid.IntRange(0, len(ranked)-1), 1, 7).Draw(t, "wheels")
		entry := locked{Name: "a", Version: "1"}
		for _, i := range chosen {
			entry.Wheels = append(entry.Wheels, &artifact{URL: "http://127.0.0.1/" + ranked[i]})
		}
		require.NoError(t, entry.narrow(nil))
		assert.Equal(t, ranked[slices.Max(chosen)], entry.wheel().filename())
	})
}

func TestTheLogHidesCredentialsHoweverWritesSplitThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringMatching(`[A-Z0-9][A-Z0-9@:._-]{7,20}`).Draw(t, "password")
		text := fmt.Sprintf("error: `https://me:%[1]s@host/simple` refused %[1]s\nand ssh://git@host/repo", password)
		var output strings.Builder
		log := newMaskedLog(&output, variables{}, findLogins(text))
		for piece := range slices.Chunk([]byte(text), rapid.IntRange(1, 40).Draw(t, "size")) {
			_, err := log.Write(piece)
			require.NoError(t, err)
		}
		log.flush()
		assert.Equal(t, "error: `https://host/simple` refused **withheld**\nand ssh://git@host/repo\n", output.String())
	})
}

func TestATokenInAnAddressIsStoredAsItsVariable(t *testing.T) {
	vars := variables{"INDEX_TOKEN": "postgres9"}
	const text = "https://host/postgres9/postgres9-1.whl file:///home/postgres9/a.whl"
	assert.Equal(t, "https://host/${INDEX_TOKEN}/postgres9-1.whl file:///home/postgres9/a.whl", vars.hide(text))
	assert.Equal(t, text, vars.expand(vars.hide(text)))
}

func TestALoginGoesOnlyToItsOwnHost(t *testing.T) {
	known := findLogins("https://a:one@host/team-a/simple https://b:two@host/team-b/simple")
	assert.Equal(t, "https://b:two@host/team-b/x.whl", known.authorize("https://host/team-b/x.whl"))
	for _, other := range []string{"https://other/team-a/x.whl", "http://host/team-a/x.whl", "https://host:8443/team-a/x.whl"} {
		assert.Equal(t, other, known.authorize(other))
	}
}
