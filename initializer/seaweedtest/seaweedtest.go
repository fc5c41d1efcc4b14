// Package seaweedtest starts SeaweedFS, a real S3 server, on loopback for one test. It needs `weed` on PATH.
package seaweedtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The server's only bucket, and the only keys that it takes.
const (
	Bucket    = "bucket"
	AccessKey = "handcar"
	SecretKey = "not/a+real=secret"
)

// Server is a running server, whose bucket is ready.
type Server struct {
	URL    string
	t      *testing.T
	client *minio.Client
}

// Start returns a server that ends with the test.
func Start(t *testing.T) *Server {
	address := launch(t)
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1"})
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.NoError(c, client.MakeBucket(t.Context(), Bucket, minio.MakeBucketOptions{}))
	}, 5*time.Minute, 200*time.Millisecond)
	return &Server{"http://" + address, t, client}
}

// Put stores an object, in parts of 5 MiB if it is larger, and returns its ETag.
func (s *Server) Put(key, text string) string {
	info, err := s.client.PutObject(s.t.Context(), Bucket, key, strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{PartSize: 5 << 20})
	require.NoError(s.t, err)
	return info.ETag
}

func launch(t *testing.T) (address string) {
	weed, err := exec.LookPath("weed")
	require.NoError(t, err, "`make test-real` installs SeaweedFS and puts it on PATH")
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "s3.json"), fmt.Appendf(nil,
		`{"identities":[{"name":"test","credentials":[{"accessKey":%q,"secretKey":%q}],"actions":["Admin","Read","Write","List"]}]}`, AccessKey, SecretKey), 0o600))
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
	var output strings.Builder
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
			t.Log(output.String())
		}
	})
	return held[0].Addr().String()
}
