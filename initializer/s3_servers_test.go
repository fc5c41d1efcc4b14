package initializer

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"hash"
	"hash/crc32"
	"hash/crc64"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer/hubtest"
)

// These tests cover the ways in which S3 servers and kinds of bucket differ.

func sumOf(sum hash.Hash, text string) string {
	_, _ = io.WriteString(sum, text) // it never fails
	return string(sum.Sum(nil))
}

func encoded(sum string) string { return base64.StdEncoding.EncodeToString([]byte(sum)) }

func TestAnObjectIsCheckedByTheChecksumThatItsServerStates(t *testing.T) {
	for _, size := range []int{250, 9 << 20} {
		text := noise(size)
		nvme, castagnoli := crc64.New(crc64.MakeTable(0x9a6c9329ac4bc9b5)), encoded(sumOf(crc32.New(crc32.MakeTable(crc32.Castagnoli)), text))
		ofParts := encoded(sumOf(crc32.NewIEEE(), sumOf(crc32.NewIEEE(), text[:size-50])+sumOf(crc32.NewIEEE(), text[size-50:])))
		for name, checksums := range map[string]http.Header{
			"CRC64NVME": {"X-Amz-Checksum-Crc64nvme": {encoded(sumOf(nvme, text))}},
			"CRC32C":    {"X-Amz-Checksum-Crc32c": {castagnoli}},
			"SHA256":    {"X-Amz-Checksum-Sha256": {encoded(sumOf(sha256.New(), text))}},
			"of parts":  {"X-Amz-Checksum-Crc32": {ofParts + "-2"}},
			"by type":   {"X-Amz-Checksum-Crc32": {ofParts}, "X-Amz-Checksum-Type": {"COMPOSITE"}},
			"Google's":  {"X-Goog-Hash": {"crc32c=" + castagnoli}, "X-Goog-Component-Count": {"2"}},
		} {
			t.Run(fmt.Sprint(name, " ", size), func(t *testing.T) {
				b, want := startBucket(t), map[string]string{one: text}
				// This ETag looks like a checksum, and is none.
				b.etag, b.parts, b.checksums = `"`+strings.Repeat("ab", 16)+`-2"`, []int{size - 50, 50}, checksums
				b.put(want)
				newHome(t).gives(b.request("s3://bucket"), want)
				spoilAlways(&b.Wire, one, hubtest.Fault{Corrupt: true})
				assert.Contains(t, newHome(t).fails(b.request("s3://bucket")), "checksum mismatch")
			})
		}
	}
}

func TestAPlaceholderETagIsNeitherAChecksumNorAVersion(t *testing.T) {
	b, h := startBucket(t), newHome(t)
	b.etag = `"` + strings.Repeat("0", 32) + `-1"`
	for _, uri := range []string{"s3://bucket", "s3://bucket/" + one} {
		for _, text := range []string{"old", "new"} {
			b.put(map[string]string{one: text})
			h.gives(b.request(uri), map[string]string{one: text})
			assert.Zero(t, h.fetch(b.request(uri)).Record.Downloaded)
		}
	}
}

func TestAServerIsTrustedThroughTheUsersCABundle(t *testing.T) {
	b := startBucket(t)
	b.put(named(one))
	private := httptest.NewUnstartedServer(b)
	private.Config.ErrorLog = log.New(io.Discard, "", 0)
	private.StartTLS()
	defer private.Close()
	dir := write(t, t.TempDir(), map[string]string{"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Certificate().Raw}))})
	write(t, dir, map[string]string{"config": "[default]\nca_bundle = " + filepath.Join(dir, "ca.pem")})
	with := func(name, file string) Request {
		return Request{Kind: Dataset, URI: "s3://bucket", Env: map[string]string{"ENDPOINT": private.URL, name: filepath.Join(dir, file)}}
	}
	assert.Contains(t, newHome(t).fails(with("UNRELATED", "")), "certificate")
	newHome(t).gives(with("AWS_CA_BUNDLE", "ca.pem"), named(one))
	newHome(t).gives(with("AWS_CONFIG_FILE", "config"), named(one))
	assert.Contains(t, newHome(t).fails(with("AWS_CA_BUNDLE", "config")), "give a PEM file")
}

func withKeys(req Request) Request {
	req.Env["ACCESS_KEY_ID"], req.Env["SECRET_ACCESS_KEY"] = "USER", "x"
	return req
}

func TestARequesterPaysOnlyAfterAgreeingTo(t *testing.T) {
	b := startBucket(t)
	b.put(named(one))
	b.SetFault(func(r hubtest.Request) (fault hubtest.Fault) {
		if r.Header.Get("X-Amz-Request-Payer") != "requester" || !strings.Contains(r.Header.Get("Authorization"), "x-amz-request-payer") {
			fault.Status = http.StatusForbidden
		}
		return fault
	})
	req := withKeys(b.request("s3://bucket"))
	assert.Contains(t, newHome(t).fails(req), "AWS_REQUEST_PAYER=requester")
	t.Setenv("AWS_REQUEST_PAYER", "requester")
	newHome(t).gives(req, named(one))
}

func TestADirectoryBucketIsReadWithASessionsKeys(t *testing.T) {
	b, sessions := startBucket(t), 0
	b.etag = `"` + strings.Repeat("ab", 16) + `"`
	b.put(named("a", "b", "c"))
	address, _ := serve(t, http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		if in.URL.Query().Has("session") {
			sessions++
			assert.Regexp(t, "Credential=USER/.*/s3express/", in.Header.Get("Authorization"))
			fmt.Fprint(out, `<CreateSessionResult><Credentials><AccessKeyId>SESSION</AccessKeyId><SecretAccessKey>x</SecretAccessKey>
				<SessionToken>token</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></CreateSessionResult>`)
			return
		}
		assert.Regexp(t, "Credential=SESSION/.*/s3express/.*x-amz-s3session-token", in.Header.Get("Authorization"))
		assert.Equal(t, "token", in.Header.Get("X-Amz-S3session-Token"))
		assert.Empty(t, in.Header.Get("X-Amz-Security-Token"))
		b.ServeHTTP(out, in)
	}))
	newHome(t).gives(withKeys(Request{Kind: Dataset, URI: "s3://data--usw2-az1--x-s3", Env: map[string]string{"ENDPOINT": address}}), named("a", "b", "c"))
	assert.Equal(t, 1, sessions)
}

func TestAnAWSFileWithAByteOrderMarkIsNotHalfRead(t *testing.T) {
	file := filepath.Join(write(t, t.TempDir(), map[string]string{"keys": "\ufeff[default]\naws_access_key_id = A\naws_secret_access_key = b\n"}), "keys")
	require.ErrorContains(t, Check(Request{URI: "s3://bucket", Env: map[string]string{"AWS_SHARED_CREDENTIALS_FILE": file}}), "byte-order mark")
}

func TestAServerThatRefusesToBeAskedForChecksumsIsNotAsked(t *testing.T) {
	b, want := startBucket(t), map[string]string{"small": "text", one: noise(9 << 20)}
	b.put(want)
	b.SetFault(func(r hubtest.Request) (fault hubtest.Fault) {
		if r.Header.Get("X-Amz-Checksum-Mode") != "" {
			fault.Status = http.StatusNotImplemented
		}
		return fault
	})
	newHome(t).gives(b.request("s3://bucket"), want)
}
