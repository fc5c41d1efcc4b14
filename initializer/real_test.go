//go:build real

package initializer

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer/seaweedtest"
	"handcar/store/files"
)

func realHome(t *testing.T) home {
	dir := t.TempDir()
	return home{At(dir, files.At(filepath.Join(dir, "files"))), t}
}

func TestRealHub(t *testing.T) {
	for _, name := range []string{"HF_ENDPOINT", "HF_HUB_DOWNLOAD_TIMEOUT"} {
		t.Setenv(name, shell[name])
	}
	h, req := realHome(t), Request{Kind: Model, URI: "hf://sentence-transformers/all-MiniLM-L6-v2"}
	first := h.fetch(req)
	names := slices.Collect(maps.Keys(read(t, first.dir)))
	assert.Subset(t, names, []string{"config.json", "tokenizer.json", "1_Pooling/config.json", "model.safetensors"})
	assert.Less(t, first.Record.Bytes, int64(100e6), "one copy of the weights, not %v", names)
	assert.Equal(t, first.Record.Bytes, first.Record.Downloaded)

	second := h.fetch(req)
	assert.Zero(t, second.Record.Downloaded)
	assert.Equal(t, first.Record.Tree, second.Record.Tree)

	for _, sub := range []string{"1_Pooling", "1_Pooling/config.json"} {
		h.gives(Request{Kind: Model, URI: req.URI + "@" + first.Record.Revision + "/" + sub}, read(t, first.dir+"/1_Pooling"))
	}
	assert.Contains(t, h.fails(Request{Kind: Model, URI: req.URI + "@no-such-branch"}), `"no-such-branch"`)
}

func TestRealS3Server(t *testing.T) {
	server := seaweedtest.Start(t)
	want := named("plain.txt", "a b+c/é=(1)&%41.txt")
	want["empty"] = ""
	for name, text := range want {
		server.Put("my set/"+name, text)
	}
	want["large.bin"] = noise(21 << 20)
	require.Regexp(t, "-5$", server.Put("my set/large.bin", want["large.bin"]))
	want["summed.bin"] = noise(9 << 20)
	server.PutWithCRC32("my set/summed.bin", want["summed.bin"])
	server.Put("my set-old/plain.txt", "a sibling")

	h := realHome(t)
	as := func(secret, uri string) Request {
		return Request{Kind: Dataset, URI: uri, Env: map[string]string{"ENDPOINT": server.URL, "ACCESS_KEY_ID": seaweedtest.AccessKey, "SECRET_ACCESS_KEY": secret}}
	}
	req := as(seaweedtest.SecretKey, "s3://bucket/my set")
	assert.NotContains(t, h.gives(req, want).log, "by size and version only")
	assert.Zero(t, h.gives(req, want).Record.Downloaded)
	h.gives(as(seaweedtest.SecretKey, "s3://bucket/my set/plain.txt"), named("plain.txt"))
	assert.Contains(t, h.fails(as(seaweedtest.SecretKey, "s3://bucket/my")), "no object has that key")
	assert.Contains(t, h.fails(as("wrong", req.URI)), "SignatureDoesNotMatch")
	assert.Contains(t, h.fails(Request{Kind: Dataset, URI: req.URI, Env: map[string]string{"ENDPOINT": server.URL}}), "no credentials were found")
}
