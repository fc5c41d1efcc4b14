package s3

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"

	"handcar/initializer/source"
	"handcar/store/files"
)

// etagCheck verifies an object against its ETag, where that is a checksum: the MD5 of an object put
// whole, or for one put in N parts the MD5 of the parts' MD5s, then -N. An encrypted object's may look
// the same and be neither.
type etagCheck struct {
	*bucket
	client *source.Client
	file   source.File

	want            string
	parts, partSize int64
	// headers are those of a response for the object, if there has been one.
	headers atomic.Pointer[http.Header]
}

// arm gives remote a check, unless the ETag cannot be worked out from the bytes.
func (e *etagCheck) arm(ctx context.Context, remote *source.Remote) error {
	want, count, multipart := strings.Cut(strings.ToLower(e.file.Version), "-")
	if !source.IsHex(want, 32) {
		return nil
	}
	e.want = want
	if !multipart {
		remote.Verify = e.verify
		return nil
	}
	e.parts, _ = strconv.ParseInt(count, 10, 16) // no number fits no size
	size, err := e.sizeOfPart(ctx, 1)
	if err == nil && size > 0 && (e.file.Size+size-1)/size == e.parts {
		e.partSize, remote.Verify = size, e.verify
		return nil
	}
	if _, unavailable := errors.AsType[*source.Unavailable](err); unavailable {
		return err
	}
	e.client.Log.Printf("%q: the server does not tell its parts' sizes, so it is checked by size and version only", e.file.Path)
	return nil
}

func (e *etagCheck) sizeOfPart(ctx context.Context, number int64) (int64, error) {
	ask := call{method: http.MethodHead, key: e.file.Key, query: url.Values{"partNumber": {strconv.FormatInt(number, 10)}}}
	part, err := e.describe(ctx, e.client, ask)
	if err == nil && part.size == e.file.Size && e.parts > 1 {
		ask.method = http.MethodGet // SeaweedFS heeds the number only then
		part, err = e.describe(ctx, e.client, ask)
	}
	return part.size, err
}

func (e *etagCheck) sum(data *io.SectionReader) ([]byte, error) {
	if e.parts > 0 {
		return md5OfParts(data, e.parts, e.partSize)
	}
	whole := md5.New()
	_, err := files.Feed(whole, data)
	return whole.Sum(nil), err
}

// verify looks for an innocent cause only after a mismatch, since looking costs requests.
func (e *etagCheck) verify(ctx context.Context, data *io.SectionReader) error {
	sum, err := e.sum(data)
	found := hex.EncodeToString(sum)
	if err != nil || found == e.want {
		return err
	}
	header := e.headers.Load()
	if header == nil {
		object, err := e.describe(ctx, e.client, call{method: http.MethodHead, key: e.file.Key})
		if err != nil {
			return err
		}
		header = &object.Header
	}
	if e.opaque(*header) {
		return nil
	}
	for number := int64(2); number < e.parts; number++ {
		if size, err := e.sizeOfPart(ctx, number); err != nil || size != e.partSize {
			return err // parts of several sizes were hashed at the wrong places
		}
	}
	return fmt.Errorf("%w: its ETag works out as %s, not %s", source.ErrCorrupt, found, e.want)
}

func (e *etagCheck) opaque(header http.Header) bool {
	switch header.Get("X-Amz-Server-Side-Encryption") {
	case "":
		return header.Get("X-Amz-Server-Side-Encryption-Customer-Algorithm") != "" || strings.HasSuffix(e.name, "--x-s3")
	case "AES256":
		// AWS encrypts every object so, and keeps the checksum. Other servers need not.
		return header.Get("Server") != "AmazonS3" || strings.HasSuffix(e.name, "--x-s3")
	}
	return true
}
