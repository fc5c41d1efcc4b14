package initializer

import (
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/spec"
)

var badURIs = map[string]string{
	"":                                "it is empty",
	"gs://bucket/data":                `unknown scheme "gs"`,
	"cache://schema/table":            "needs a cluster",
	"org/name":                        "does not exist; give a local path, hf://ORG/NAME",
	"/dev/null":                       "neither a file nor a folder",
	"file://":                         "names no path",
	"hf://":                           "names no repository",
	"hf://buckets/org/name":           "buckets are not supported",
	"hf://kernels/org/name":           "kernels are not supported",
	"hf://org//name":                  "names no repository",
	"hf://org/my name":                "names no repository",
	"hf://user:hunter2@org/name":      "names no repository",
	"hf://huggingface.co/org/name":    "the host does not belong",
	"hf://org/name@":                  "no branch, tag or commit",
	"hf://org/name@..":                "no branch, tag or commit",
	"hf://org/name/../other":          "not a path inside",
	"hf://org/name/100%":              "%25",
	"hf://org/na\nme":                 "retype it",
	"s3://":                           "names no bucket",
	"s3://id:hunter2@bucket/data":     "names no bucket",
	"s3://id:hunter2/x@bucket/data":   "names no bucket",
	"https://":                        "not a URL",
	"https://u:hunter2?x@a.test/data": "not a URL",
	"https://a.test/folder/":          "names no file",
	"https://a.test/a/..":             "not a safe file name",
	"https://a.test/a?k=hunter2#md5=": "64 hexadecimal digits",
	"https://a.test/a#sha256=abc":     "64 hexadecimal digits",

	"https://huggingface.co/org/name":                    "write hf://org/name",
	"https://huggingface.co/datasets/org/name/tree/main": "write hf://datasets/org/name",
	"https://huggingface.co/org/name/blob/main/w.gguf":   "/resolve/ in place of /blob/",
	"https://github.com/org/name/blob/main/input.txt":    "/raw/ in place of /blob/",
}

var goodURIs = []string{
	"hf://gpt2", "HF://org/name/", " hf://org/name@v1.0/sub dir\r\n", "s3://bucket", "s3://my.bucket/a b/%", "~",
	"https://a.test/?id=3", "http://[::1]:8000/a.csv", "https://a.test/a#sha256=" + strings.Repeat("0", 64), "file://localhost/", ".",
	"https://huggingface.co/gpt2/resolve/main/config.json", "https://github.com/org/name/blob/main/input.txt?raw=true",
}

func TestBadURIsAreRefusedWithTheFix(t *testing.T) {
	for uri, fix := range badURIs {
		err := Check(Request{Kind: Model, URI: uri, Dir: t.TempDir()})
		require.ErrorAs(t, err, new(*spec.InputError), uri)
		assert.ErrorContains(t, err, fix, uri)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	for _, uri := range goodURIs {
		assert.NoError(t, Check(Request{Kind: Model, URI: uri}), uri)
	}
	assert.ErrorContains(t, Check(Request{URI: ".", Ignore: []string{"[z-a]"}}), `"[z-a]"`)
}

// FuzzURI only parses: it makes no connection.
func FuzzURI(f *testing.F) {
	for uri := range badURIs {
		f.Add(uri)
	}
	for _, uri := range goodURIs {
		f.Add(uri)
	}
	f.Fuzz(func(t *testing.T, uri string) {
		where, err := locate(Request{Kind: Dataset, URI: uri, Dir: "/project"})
		switch {
		case err != nil:
			require.ErrorAs(t, err, new(*spec.InputError))
			require.NotContains(t, err.Error(), "\n")
		case where.remote == nil:
			require.True(t, filepath.IsAbs(where.path))
		default:
			origin := where.remote.Origin()
			require.NotEmpty(t, origin.Host)
			require.NotContains(t, strings.Split(origin.Ref, "/"), "..")
			again, err := locate(Request{Kind: Dataset, URI: origin.URI})
			require.NoError(t, err, "the recorded URI is itself one")
			require.Equal(t, origin.Ref, again.remote.Origin().Ref)
		}
	})
}

func matches(t require.TestingT, pattern, name string) bool {
	patterns, err := compileIgnore([]string{pattern})
	require.NoError(t, err)
	_, matched := patterns.match(name)
	return matched
}

func TestPatternsAreFnmatch(t *testing.T) {
	for pattern, name := range map[string]string{"*.pt": "a/b.pt", "a?b": "a/b", "[!a]é": "bé", "[]]": "]", "[^a]": "^", "a[": "a[", `a\*`: `a\b`, "./logs/": "logs/1/2"} {
		assert.True(t, matches(t, pattern, name), pattern)
	}
	for pattern, name := range map[string]string{".pt": "a.pt", "*.pt": "a.pth", "b.pt": "a/b.pt", "*.PT": "a.pt", "[^a]": "b", "a.b": "axb"} {
		assert.False(t, matches(t, pattern, name), pattern)
	}
}

func TestPatternsAgreeWithGosOwnWithinOneFolder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SampledFrom([]string{"a", "é", ".", "+", "*", "?", "[a-c]", "[.é]"})).Draw(t, "pieces")
		pattern, name := strings.Join(pieces, ""), rapid.StringMatching(`[abé.+]{0,4}`).Draw(t, "name")
		want, err := path.Match(pattern, name)
		require.NoError(t, err)
		require.Equal(t, want, matches(t, pattern, name))
	})
}

func TestOnlySourcesOnTheNetworkAreRemote(t *testing.T) {
	for uri, remote := range map[string]bool{
		"hf://gpt2": true, " S3://bucket": true, "http://a.test/a": true, "https://a.test/a": true,
		"data": false, "./s3://bucket": false, "file:///data": false, "job://train": false, "gs://bucket": false,
	} {
		assert.Equal(t, remote, IsRemote(uri), uri)
	}
}
