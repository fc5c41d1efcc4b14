package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"handcar/initializer/source"
)

// version changes whenever an object's bytes do. That is the ETag, unless the server keeps none.
func version(etag string, modified time.Time) string {
	etag = strings.Trim(strings.TrimPrefix(etag, "W/"), `"`)
	if isPlaceholder(etag) && !modified.IsZero() {
		return fmt.Sprint(etag, " ", modified.Unix())
	}
	return etag
}

func versionIn(header http.Header) string {
	modified, _ := http.ParseTime(header.Get("Last-Modified")) // it matters only without an ETag
	return version(header.Get("ETag"), modified)
}

// object is the download of one listed file.
type object struct {
	*bucket
	client *source.Client
	file   source.File
	// whole holds the headers of an answer about the whole object, which alone carry its checksum.
	whole atomic.Pointer[http.Header]
}

func (b *bucket) Open(_ context.Context, client *source.Client, _ string, file source.File) (source.Remote, error) {
	o := &object{bucket: b, client: client, file: file}
	return source.Remote{Get: o.get, Verify: o.verify}, nil
}

func (o *object) get(ctx context.Context, byteRange string) (*http.Response, error) {
	response, err := o.do(ctx, o.client, call{method: http.MethodGet, key: o.file.Key, byteRange: byteRange, checksum: byteRange == ""})
	if source.StatusOf(err) == http.StatusNotFound {
		return nil, fmt.Errorf("it is listed but gone: %w", source.ErrChanged)
	}
	if err != nil {
		return nil, err
	}
	if o.changed(response.Header) {
		response.Body.Close()
		return nil, source.ErrChanged
	}
	if byteRange == "" {
		o.whole.Store(&response.Header)
	}
	return response, nil
}

func (o *object) changed(header http.Header) bool {
	listedTag, listedTime, _ := strings.Cut(o.file.Version, " ")
	tag, modified, _ := strings.Cut(versionIn(header), " ")
	return tag != "" && tag != listedTag || modified != "" && listedTime != "" && modified != listedTime
}

// verify checks the bytes against the object's checksum, or else against its ETag where that is one.
func (o *object) verify(ctx context.Context, data *io.SectionReader) error {
	// Once a byte is there, an object that comes in one piece has brought its headers.
	if _, err := data.ReadAt(make([]byte, 1), 0); err != nil {
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
	header, err := o.headers(ctx)
	if err != nil {
		return err
	}
	sum := statedChecksum(header, o.file.Version)
	if sum == nil && o.zone() == "" {
		sum = etagChecksum(header, o.file.Version)
	}
	if sum == nil {
		return nil
	}
	partSize := o.file.Size
	if sum.parts > 1 {
		if partSize, err = o.sizeOfPart(ctx, 1); err != nil || partSize <= 0 || (o.file.Size+partSize-1)/partSize != sum.parts {
			return o.unchecked(err)
		}
	}
	found, err := sum.compute(data, partSize)
	if err != nil || bytes.Equal(found, sum.want) {
		return err
	}
	// Asking for every part's size costs requests, so it waits for a mismatch.
	for number := int64(2); number < sum.parts; number++ {
		if size, err := o.sizeOfPart(ctx, number); err != nil || size != partSize {
			return o.unchecked(err)
		}
	}
	return fmt.Errorf("%w: its %s works out as %x, not %x", source.ErrCorrupt, sum.name, found, sum.want)
}

func (o *object) headers(ctx context.Context) (http.Header, error) {
	if header := o.whole.Load(); header != nil {
		return *header, nil
	}
	answer, err := o.describe(ctx, o.client, call{method: http.MethodHead, key: o.file.Key, checksum: true})
	if err == nil && o.changed(answer.Header) {
		err = source.ErrChanged
	}
	return answer.Header, err
}

// unchecked accepts an object whose parts' sizes are uneven or untold, unless the cause is an outage.
func (o *object) unchecked(cause error) error {
	if _, unavailable := errors.AsType[*source.Unavailable](cause); unavailable || errors.Is(cause, context.Canceled) {
		return cause
	}
	o.client.Log.Printf("%q: its parts' sizes are uneven or unknown, so it is checked by size and version only", o.file.Path)
	return nil
}

func (o *object) sizeOfPart(ctx context.Context, number int64) (int64, error) {
	ask := call{method: http.MethodHead, key: o.file.Key, query: url.Values{"partNumber": {strconv.FormatInt(number, 10)}}}
	part, err := o.describe(ctx, o.client, ask)
	if err == nil && part.size == o.file.Size {
		ask.method = http.MethodGet // SeaweedFS heeds the number only then
		part, err = o.describe(ctx, o.client, ask)
	}
	return part.size, err
}
