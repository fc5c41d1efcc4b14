//go:build real

package initializer

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

const accessKey, secretKey = "handcar", "not/a+real=secret"

// startSeaweedFS returns the address of an S3 server that takes only the keys above.
func startSeaweedFS(t *testing.T) string {
	weed, err := exec.LookPath("weed")
	require.NoError(t, err, "install seaweedfs from conda-forge, and put weed on PATH")
	dir := write(t, t.TempDir(), map[string]string{"s3.json": fmt.Sprintf(
		`{"identities":[{"name":"test","credentials":[{"accessKey":%q,"secretKey":%q}],"actions":["Admin","Read","Write","List"]}]}`, accessKey, secretKey)})
	args := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=100MiB", "-filer", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
	}
	var held []net.Listener
	for _, flag := range strings.Fields("s3.port s3.port.grpc master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc") {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		held, args = append(held, listener), append(args, fmt.Sprintf("-%s=%d", flag, listener.Addr().(*net.TCPAddr).Port))
	}
	for _, listener := range held {
		require.NoError(t, listener.Close())
	}
	var output syncBuffer
	server := exec.Command(weed, args...)
	server.Dir, server.Stdout, server.Stderr = dir, &output, &output
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		require.NoError(t, server.Process.Signal(os.Kill))
		_ = server.Wait() // it reports the signal
		for _, listener := range held {
			// No flag moves these sockets, which are named for the server's ports.
			sockets, _ := filepath.Glob(fmt.Sprintf("/tmp/seaweedfs-*-grpc-%d.sock", listener.Addr().(*net.TCPAddr).Port))
			for _, socket := range sockets {
				assert.NoError(t, os.Remove(socket))
			}
		}
		if t.Failed() {
			t.Log(&output)
		}
	})
	return held[0].Addr().String()
}

func TestRealS3Server(t *testing.T) {
	address := startSeaweedFS(t)
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: "us-east-1"})
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.NoError(c, client.MakeBucket(t.Context(), "bucket", minio.MakeBucketOptions{}))
	}, generous, 200*time.Millisecond)
	put := func(key, text string) string {
		info, err := client.PutObject(t.Context(), "bucket", key, strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{PartSize: 5 << 20})
		require.NoError(t, err)
		return info.ETag
	}
	want := named("plain.txt", "a b+c/é=(1)&%41.txt")
	want["empty"] = ""
	for name, text := range want {
		put("my set/"+name, text)
	}
	want["large.bin"] = noise(21 << 20)
	require.Regexp(t, "-5$", put("my set/large.bin", want["large.bin"]))
	put("my set-old/plain.txt", "a sibling")

	h := realHome(t)
	as := func(secret, uri string) Request {
		return Request{Kind: Dataset, URI: uri, Env: map[string]string{"ENDPOINT": "http://" + address, "ACCESS_KEY_ID": accessKey, "SECRET_ACCESS_KEY": secret}}
	}
	req := as(secretKey, "s3://bucket/my set")
	assert.NotContains(t, h.gives(req, want).log, "by size and version only")
	assert.Zero(t, h.gives(req, want).Record.Downloaded)
	h.gives(as(secretKey, "s3://bucket/my set/plain.txt"), named("plain.txt"))
	assert.Contains(t, h.fails(as(secretKey, "s3://bucket/my")), "no object has that key")
	assert.Contains(t, h.fails(as("wrong", req.URI)), "SignatureDoesNotMatch")
	assert.Contains(t, h.fails(Request{Kind: Dataset, URI: req.URI, Env: map[string]string{"ENDPOINT": "http://" + address}}), "no credentials were found")
}
