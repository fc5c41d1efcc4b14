package initializer

import (
	"cmp"
	"crypto/md5"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"handcar/initializer/hubtest"
)

// server is a remote source of any scheme, as the shared suite sees it.
type server struct {
	*hubtest.Wire
	// request asks for all that put last stored. A web source has only the file named data.bin.
	request Request
	put     func(contents map[string]string)
	close   func()
}

const one = "data.bin"

func startHub(t *testing.T) *hubtest.Hub {
	hub := hubtest.Start()
	t.Cleanup(hub.Close)
	return hub
}

func fromHub(hub *hubtest.Hub, kind Kind, uri string) Request {
	return Request{Kind: kind, URI: uri, Env: map[string]string{"HF_ENDPOINT": hub.URL}}
}

func hubServer(t *testing.T) server {
	hub := startHub(t)
	hub.PageSize = 2
	put := func(contents map[string]string) { hub.Commit("datasets/org/data", "main", contents) }
	return server{&hub.Wire, fromHub(hub, Dataset, "hf://datasets/org/data"), put, hub.Close}
}

func s3Server(t *testing.T) server {
	b := startBucket(t)
	put := func(contents map[string]string) {
		objects := map[string]string{}
		for name, text := range contents {
			objects["set/"+name] = text
		}
		b.put(objects)
	}
	return server{&b.Wire, b.request("s3://bucket/set"), put, b.close}
}

func webServer(t *testing.T) server {
	b := startBucket(t) // a public object is a web page with an ETag
	return server{&b.Wire, Request{Kind: Dataset, URI: b.url + "/bucket/" + one}, b.put, b.close}
}

func serve(t *testing.T, handler http.Handler) (address string, stop func()) {
	s := httptest.NewServer(handler)
	stop = func() {
		s.CloseClientConnections()
		s.Close()
	}
	t.Cleanup(stop)
	return s.URL, stop
}

// bucket is an S3 server with one bucket, of any name. It checks no signatures; the real server's test does.
type bucket struct {
	hubtest.Wire
	url   string
	close func()

	sync.Mutex
	objects, etags map[string]string
	// parts, if set, are the sizes in which each object was uploaded. header goes with each object.
	parts  []int
	header http.Header
	// checksums go with a whole object, for a request that asks for them.
	checksums http.Header
	// etag, if set, is every object's. modified is the time of the last put, an hour on from the one before.
	etag     string
	modified time.Time
}

func startBucket(t *testing.T) *bucket {
	b := &bucket{}
	b.url, b.close = serve(t, b.Wrap(b))
	return b
}

func (b *bucket) request(uri string) Request {
	return Request{Kind: Dataset, URI: uri, Env: map[string]string{"ENDPOINT": b.url}}
}

func (b *bucket) put(objects map[string]string) {
	b.Lock()
	defer b.Unlock()
	b.objects, b.etags, b.modified = objects, map[string]string{}, cmp.Or(b.modified, time.Unix(1e9, 5e8)).Add(time.Hour)
	for key, text := range objects {
		b.etags[key] = fmt.Sprintf(`"%x"`, md5.Sum([]byte(text+b.header.Get("X-Amz-Server-Side-Encryption"))))
		var sums []byte
		for n, size := range b.parts {
			sum := md5.Sum([]byte(text[:size]))
			sums, text = append(sums, sum[:]...), text[size:]
			b.etags[key] = fmt.Sprintf(`"%x-%d"`, md5.Sum(sums), n+1)
		}
		b.etags[key] = cmp.Or(b.etag, b.etags[key])
	}
}

func (b *bucket) ServeHTTP(out http.ResponseWriter, in *http.Request) {
	b.Lock()
	objects, etags, modified := b.objects, b.etags, b.modified
	b.Unlock()
	_, key, _ := strings.Cut(in.URL.Path[1:], "/")
	query := in.URL.Query()
	text, found := objects[key]
	switch {
	case key == "":
		listObjects(out, query, objects, etags, modified)
	case !found:
		http.Error(out, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
	default:
		if number, err := strconv.Atoi(query.Get("partNumber")); err == nil {
			text = text[:b.parts[number-1]]
		}
		maps.Copy(out.Header(), b.header)
		if in.Header.Get("X-Amz-Checksum-Mode") == "ENABLED" && in.Header.Get("Range") == "" {
			maps.Copy(out.Header(), b.checksums)
		}
		out.Header().Set("ETag", etags[key])
		http.ServeContent(out, in, "", modified, strings.NewReader(text))
	}
}

// listObjects gives two keys a page.
func listObjects(out http.ResponseWriter, query url.Values, objects, etags map[string]string, modified time.Time) {
	type item struct {
		Key, ETag    string
		Size         int
		LastModified time.Time
	}
	page := struct {
		XMLName                             xml.Name `xml:"ListBucketResult"`
		IsTruncated                         bool
		NextContinuationToken, EncodingType string
		Contents                            []item
	}{EncodingType: "url"}
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		if !strings.HasPrefix(key, query.Get("prefix")) || key <= query.Get("continuation-token") {
			continue
		}
		if page.IsTruncated = len(page.Contents) == 2; page.IsTruncated {
			break
		}
		page.Contents = append(page.Contents, item{url.QueryEscape(key), etags[key], len(objects[key]), modified})
		page.NextContinuationToken = key
	}
	_ = xml.NewEncoder(out).Encode(page) // the client may have left
}

// carries reports whether the answer to a request is the bytes of the file, and not the way to them.
func carries(request hubtest.Request, name string) bool {
	redirected := strings.Contains(request.URL.Path, "/resolve/") && strings.HasSuffix(name, ".bin")
	return request.Method == http.MethodGet && strings.HasSuffix(request.URL.Path, "/"+name) && !redirected
}

// spoil applies the faults, one each, to the next downloads of the file.
func spoil(wire *hubtest.Wire, name string, faults ...hubtest.Fault) {
	wire.SetFault(func(request hubtest.Request) (fault hubtest.Fault) {
		if carries(request, name) && len(faults) > 0 {
			fault, faults = faults[0], faults[1:]
		}
		return fault
	})
}

func spoilAlways(wire *hubtest.Wire, name string, fault hubtest.Fault) {
	spoil(wire, name, slices.Repeat([]hubtest.Fault{fault}, 1000)...)
}

func answerAll(wire *hubtest.Wire, fault hubtest.Fault) {
	wire.SetFault(func(hubtest.Request) hubtest.Fault { return fault })
}

// ranges returns the Range of each download of the file.
func ranges(wire *hubtest.Wire, name string) (asked []string) {
	for _, request := range wire.Requests() {
		if carries(request, name) {
			asked = append(asked, request.Header.Get("Range"))
		}
	}
	return asked
}
