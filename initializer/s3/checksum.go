package s3

import (
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"hash/crc32"
	"io"
	"net/http"
	"runtime"
	"strconv"
	"strings"

	"github.com/minio/crc64nvme"
	"golang.org/x/sync/errgroup"

	"handcar/initializer/source"
	"handcar/store/files"
)

// checksum is what a server states of an object's bytes.
type checksum struct {
	name    string
	newHash func() hash.Hash
	want    []byte
	// parts, unless 0, says that want is the hash of the hashes of so many parts.
	parts int64
}

func newCRC32() hash.Hash  { return crc32.NewIEEE() }
func newCRC32C() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }
func newCRC64() hash.Hash  { return crc64nvme.New() }

// statedChecksum returns the checksum in the headers of a whole object. It is nil if there is none.
func statedChecksum(header http.Header, etag string) *checksum {
	for _, sum := range []checksum{
		{name: "CRC64NVME", newHash: newCRC64}, {name: "CRC32C", newHash: newCRC32C}, {name: "CRC32", newHash: newCRC32},
		{name: "SHA256", newHash: sha256.New}, {name: "SHA1", newHash: sha1.New},
	} {
		value, parts := cutParts(header.Get("X-Amz-Checksum-" + sum.name))
		if parts == 0 && header.Get("X-Amz-Checksum-Type") == "COMPOSITE" {
			_, parts = cutParts(etag)
		}
		if sum.parts = parts; value != "" && sum.decode(value) {
			return &sum
		}
	}
	// Google Cloud Storage has a CRC32C of every object, also of a composite one, whose ETag is no MD5.
	for entry := range strings.SplitSeq(strings.Join(header.Values("X-Goog-Hash"), ","), ",") {
		sum := checksum{name: "CRC32C", newHash: newCRC32C}
		if value, found := strings.CutPrefix(strings.TrimSpace(entry), "crc32c="); found && sum.decode(value) {
			return &sum
		}
	}
	return nil
}

func (c *checksum) decode(value string) bool {
	want, err := base64.StdEncoding.DecodeString(value)
	c.want = want
	return err == nil && len(want) == c.newHash().Size()
}

// etagChecksum returns the MD5 that an ETag holds. It is nil if the ETag is no checksum.
func etagChecksum(header http.Header, etag string) *checksum {
	value, parts := cutParts(strings.ToLower(etag))
	if !source.IsHex(value, 32) || isPlaceholder(value) || header.Get("X-Goog-Component-Count") != "" {
		return nil
	}
	// AWS encrypts every object with AES256, and keeps the checksum. Other servers and other keys do not.
	encryption := header.Get("X-Amz-Server-Side-Encryption") + header.Get("X-Amz-Server-Side-Encryption-Customer-Algorithm")
	if encryption != "" && (header.Get("X-Amz-Server-Side-Encryption") != "AES256" || header.Get("Server") != "AmazonS3") {
		return nil
	}
	want, _ := hex.DecodeString(value) // checked above
	return &checksum{name: "ETag", newHash: md5.New, want: want, parts: parts}
}

// isPlaceholder reports whether an ETag says nothing of the bytes, as MinIO's 000…0-1 for a file that it did not receive itself.
func isPlaceholder(etag string) bool {
	value, _ := cutParts(etag)
	return strings.Trim(value, "0") == ""
}

// cutParts takes the -N off the checksum of an object that was uploaded in N parts.
func cutParts(text string) (value string, parts int64) {
	value, count, _ := strings.Cut(text, "-")
	if parts, err := strconv.ParseInt(count, 10, 16); err == nil && parts > 0 {
		return value, parts
	}
	return text, 0
}

// compute works the checksum out. All parts but the last have partSize bytes.
func (c *checksum) compute(data *io.SectionReader, partSize int64) ([]byte, error) {
	if c.parts == 0 {
		return c.hashOf(data)
	}
	sums := make([][]byte, c.parts)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range c.parts {
		group.Go(func() (err error) {
			sums[i], err = c.hashOf(io.NewSectionReader(data, i*partSize, partSize))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return c.hashOf(bytes.NewReader(bytes.Join(sums, nil)))
}

func (c *checksum) hashOf(data io.Reader) ([]byte, error) {
	sum := c.newHash()
	_, err := files.Feed(sum, data)
	return sum.Sum(nil), err
}
