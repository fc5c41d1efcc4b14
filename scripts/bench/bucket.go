package main

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/minio/crc64nvme"
)

// partSize is that of the AWS command line's uploads, which decides the form of a large object's ETag.
const partSize = 8 << 20

// bucket serves a folder as the S3 bucket "bucket". A real server would take the cores from its clients.
type bucket struct {
	dir     string
	objects []object // sorted by key
}

type object struct {
	Key, ETag    string
	Size         int64
	LastModified time.Time
	// checksum is the CRC64NVME that S3 keeps of every new object.
	checksum string
}

func newBucket(dir string) *bucket {
	b := &bucket{dir: dir}
	check(fs.WalkDir(os.DirFS(dir), ".", func(key string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			info := must(entry.Info())
			etag, checksum := sumsOf(filepath.Join(dir, key), info.Size())
			b.objects = append(b.objects, object{key, etag, info.Size(), info.ModTime().UTC().Truncate(time.Second), checksum})
		}
		return err
	}))
	slices.SortFunc(b.objects, func(a, b object) int { return strings.Compare(a.Key, b.Key) })
	return b
}

func sumsOf(path string, size int64) (etag, checksum string) {
	file := must(os.Open(path))
	defer file.Close()
	var sums []byte
	whole := crc64nvme.New()
	for at := int64(0); at < size; at += partSize {
		part := md5.New()
		must(io.Copy(io.MultiWriter(part, whole), io.LimitReader(file, partSize)))
		sums = part.Sum(sums)
	}
	checksum = base64.StdEncoding.EncodeToString(whole.Sum(nil))
	if size <= partSize {
		return fmt.Sprintf(`"%x"`, sums), checksum
	}
	return fmt.Sprintf(`"%x-%d"`, md5.Sum(sums), len(sums)/md5.Size), checksum
}

func (b *bucket) find(key string) (int, bool) {
	return slices.BinarySearchFunc(b.objects, key, func(o object, key string) int { return strings.Compare(o.Key, key) })
}

func (b *bucket) ServeHTTP(out http.ResponseWriter, in *http.Request) {
	key, query := strings.TrimPrefix(strings.TrimPrefix(in.URL.Path, "/bucket"), "/"), in.URL.Query()
	if key == "" {
		b.list(out, query.Get("prefix"), query.Get("continuation-token"))
		return
	}
	i, found := b.find(key)
	if !found {
		http.Error(out, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
		return
	}
	file, err := os.Open(filepath.Join(b.dir, key))
	if err != nil {
		http.Error(out, err.Error(), http.StatusInternalServerError)
		return
	}
	defer file.Close()
	object := b.objects[i]
	if query.Get("partNumber") == "1" {
		object.Size = min(object.Size, partSize)
	}
	if in.Header.Get("X-Amz-Checksum-Mode") == "ENABLED" && in.Header.Get("Range") == "" {
		out.Header().Set("X-Amz-Checksum-Crc64nvme", object.checksum)
	}
	out.Header().Set("ETag", object.ETag)
	out.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(out, in, "", object.LastModified, io.NewSectionReader(file, 0, object.Size))
}

// list gives 1,000 keys a page, as S3 does.
func (b *bucket) list(out http.ResponseWriter, prefix, from string) {
	var page struct {
		XMLName               xml.Name `xml:"ListBucketResult"`
		IsTruncated           bool
		NextContinuationToken string `xml:",omitempty"`
		Contents              []object
	}
	start, _ := b.find(max(prefix, from))
	for _, object := range b.objects[start:] {
		if !strings.HasPrefix(object.Key, prefix) {
			break
		}
		if len(page.Contents) == 1000 {
			page.IsTruncated, page.NextContinuationToken = true, object.Key
			break
		}
		page.Contents = append(page.Contents, object)
	}
	_ = xml.NewEncoder(out).Encode(page) // the client may have left
}
