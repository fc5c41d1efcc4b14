package secret

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func TestAKnownValueIsMaskedWhereverItStands(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newMaker(rapid.Uint64().Draw(t, "seed"))
		var known Set
		var text, want string
		for range rapid.IntRange(1, 5).Draw(t, "values") {
			value := "k7" + m.from(base62+"+/!#", rapid.IntRange(4, 80).Draw(t, "length"))
			filler := rapid.StringMatching(`[a-z0-9 \n\x00é]{0,9}`).Draw(t, "filler") + " "
			known.Add("NAME", value)
			text, want = text+filler+value+";", want+filler+Withheld+";"
		}
		assert.Equal(t, want, known.Mask(text))
	})
}

func TestEveryProvidersFormatIsFoundBetweenAnyPunctuation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newMaker(rapid.Uint64().Draw(t, "seed"))
		f := rapid.SampledFrom(formats[:]).Draw(t, "format")
		body := "Q739" + m.from(base62, f.shortest-4)
		switch f.kind {
		case awsKey:
			body = strings.ToUpper(body)
		case webToken:
			body += ".eyJ" + body + "." + body
		}
		before := rapid.SampledFrom([]string{"", "a ", "x=", `\n`, "\x00", "(\"", "a/", "%3D", "é"}).Draw(t, "before")
		after := rapid.SampledFrom([]string{"", " a", "\r\n", `\n`, "\x94", "\")", ".", "&b"}).Draw(t, "after")
		text := []byte(before + f.prefix + body + after)
		assert.Equal(t, before+Withheld+after, string(Replace(text, new(Set).Find(text, Certain))))
	})
}

func TestMatchesAreOrderedAndWithinAnyText(t *testing.T) {
	pieces := []string{"://", "http", "@", ":", "=", "?", "&", "/", " ", `"`, `\`, "n", "\n", "[", "]", "password", "key", "sig", "hf_", "str", "-----", "BEGIN ",
		"END ", "PRIVATE KEY", newMaker(1).from(base62, 34)}
	rapid.Check(t, func(t *rapid.T) {
		text := []byte(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 60).Draw(t, "text"), ""))
		end := 0
		for _, match := range new(Set).Find(text, Possible) {
			assert.True(t, end <= match.Start && match.Start < match.End && match.End <= len(text), "%+v", match)
			end = match.End
		}
	})
}

func TestReadableSettingsAreNoCredentials(t *testing.T) {
	word := rapid.SampledFrom(strings.Fields("fine label resnet50 v2 top5 accuracy input_ids 224 llama3 8b instruct lr1e-4 fold3"))
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom(strings.Fields("LABEL TEXT METRIC IMAGE TARGET STATE S3")).Draw(t, "owner") + "_KEY"
		value := strings.Join(rapid.SliceOfN(word, 1, 6).Draw(t, "words"), rapid.SampledFrom([]string{"_", "-", "/", "."}).Draw(t, "joint"))
		assert.False(t, IsCredential(name, value))
		assert.Empty(t, new(Set).Find(fmt.Appendf(nil, "%s=%q", name, value), Possible))
	})
}

func BenchmarkFindInADataset(b *testing.B) {
	m := newMaker(1)
	var known Set
	for range 20 {
		known.Add("NAME", m.from(base62, 40))
	}
	var text []byte
	for len(text) < 1<<20 {
		text = fmt.Appendf(text, `{"id": %q, "url": "https://example.com/a/%d", "text": "The key to the old lighthouse was kept by the harbour master, who lent it to nobody."}`+"\n",
			m.from(hex, 32), len(text))
	}
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		known.Find(text, Certain)
	}
}
