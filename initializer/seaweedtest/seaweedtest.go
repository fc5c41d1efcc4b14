// Package seaweedtest starts SeaweedFS, a real S3 server, on loopback for one test. It needs `weed` on PATH.
package seaweedtest

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/xml"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The server's only bucket, and the only keys that it takes.
const (
	Bucket    = "bucket"
	AccessKey = "handcar"
	SecretKey = "not/a+real=secret"
)

const partSize = 5 << 20

// Server is a running server, whose bucket is ready.
type Server struct {
	URL string
	t   *testing.T
}

// Start returns a server that ends with the test.
func Start(t *testing.T) *Server {
	s := &Server{"http://" + launch(t), t}
	require.EventuallyWithT(t, func(c *assert.CollectT) { s.call(c, http.MethodPut, "", "", "", nil) }, 5*time.Minute, 200*time.Millisecond)
	return s
}

// Put stores an object, in parts of 5 MiB if it is larger, and returns its ETag.
func (s *Server) Put(key, text string) string {
	if len(text) <= partSize {
		etag, _ := s.call(s.t, http.MethodPut, key, "", text, nil)
		return etag
	}
	var upload struct {
		ID   string `xml:"UploadId"`
		ETag string
	}
	_, answer := s.call(s.t, http.MethodPost, key, "uploads=", "", nil)
	require.NoError(s.t, xml.Unmarshal(answer, &upload))
	query, parts := "uploadId="+url.QueryEscape(upload.ID), ""
	for start := 0; start < len(text); start += partSize {
		number := 1 + start/partSize
		etag, _ := s.call(s.t, http.MethodPut, key, fmt.Sprintf("partNumber=%d&%s", number, query), text[start:min(start+partSize, len(text))], nil)
		parts += fmt.Sprintf("<Part><PartNumber>%d</PartNumber><ETag>%q</ETag></Part>", number, etag)
	}
	_, answer = s.call(s.t, http.MethodPost, key, query, "<CompleteMultipartUpload>"+parts+"</CompleteMultipartUpload>", nil)
	require.NoError(s.t, xml.Unmarshal(answer, &upload))
	return strings.Trim(upload.ETag, `"`)
}

// PutWithCRC32 stores an object in one piece, with the checksum that boto3 sends.
func (s *Server) PutWithCRC32(key, text string) {
	sum := binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte(text)))
	s.call(s.t, http.MethodPut, key, "", text, http.Header{"X-Amz-Checksum-Crc32": {base64.StdEncoding.EncodeToString(sum)}})
}

// call makes one signed request, which must succeed.
func (s *Server) call(t require.TestingT, method, key, query, body string, header http.Header) (etag string, answer []byte) {
	address := s.URL + httpbinding.EscapePath(path.Join("/", Bucket, key), false) + "?" + query
	request, err := http.NewRequestWithContext(s.t.Context(), method, address, strings.NewReader(body))
	require.NoError(t, err)
	maps.Copy(request.Header, header)
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	request.Header.Set("X-Amz-Content-Sha256", sum)
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	require.NoError(t, signer.SignHTTP(s.t.Context(), aws.Credentials{AccessKeyID: AccessKey, SecretAccessKey: SecretKey}, request, sum, "s3", "us-east-1", time.Now()))
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, string(answer))
	return strings.Trim(response.Header.Get("ETag"), `"`), answer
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
