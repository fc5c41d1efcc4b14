// Package s3 is the source for s3://: one object, or all under a prefix, on AWS or any server like it.
// No address is contacted for credentials unless the user's settings name it.
package s3

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"handcar/initializer/source"
)

type bucket struct {
	name, key string
	// endpoint is nil for AWS.
	endpoint *url.URL
	settings *settings
	origin   source.Origin
	signer   *v4.Signer

	refusesChecksums atomic.Bool

	mutex  sync.Mutex // guards the rest
	region string
	// keys are the user's, and session those that a directory bucket gave for them.
	keys, session *aws.Credentials
}

// Scheme is s3://.
var Scheme = source.Scheme{
	Names: []string{"s3"}, Form: "s3://BUCKET/PREFIX", New: newBucket,
	OnCluster: true, ClusterSettings: []string{
		"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3",
		"AWS_REGION", "AWS_DEFAULT_REGION", "AWS_EC2_METADATA_DISABLED", "AWS_REQUEST_PAYER",
	},
}

// newBucket takes the key as typed, as the AWS tools do.
func newBucket(target source.Target) (source.Source, error) {
	text, env := target.Rest, target.Env
	name, key, _ := strings.Cut(text, "/")
	if !validBucket(name) {
		return nil, errors.New("it names no bucket; write s3://BUCKET/PREFIX, with any server in AWS_ENDPOINT_URL and keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	settings, err := loadSettings(env)
	if err != nil {
		return nil, err
	}
	b := &bucket{name: name, key: key, settings: settings, region: settings.region()}
	b.signer = v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }) // S3 escapes a path once
	b.origin = source.Origin{URI: "s3://" + text, Host: "Amazon S3", Key: "s3://" + text, Connections: 128, CABundle: settings.caBundle()}
	if !validLabel(b.region) {
		return nil, fmt.Errorf("the region is %q; it should look like %s", b.region, defaultRegion)
	}
	if endpoint := cmp.Or(env.Own("ENDPOINT"), settings.endpoint("S3")); endpoint != "" {
		if b.endpoint, err = source.ParseEndpoint("the S3 endpoint", endpoint); err != nil {
			return nil, err
		}
		b.origin.Host, b.origin.Key = b.endpoint.Host, b.endpoint.Host+b.endpoint.Path+" "+b.origin.Key
	}
	// Kubeflow's default. The servers that know it take the usual default to mean the same.
	if b.region == "auto" {
		b.region = defaultRegion
	}
	return b, nil
}

// validBucket allows the capitals and underscores of old buckets and other servers, and nothing that
// would change a host name's domain.
func validBucket(name string) bool {
	return len(name) >= 3 && len(name) <= 63 && net.ParseIP(name) == nil &&
		!slices.ContainsFunc(strings.Split(name, "."), func(label string) bool { return !validLabel(label) || strings.Trim(label, "-") != label })
}

func (b *bucket) Origin() source.Origin { return b.origin }

// List takes the key for a folder, so that data never matches data-old/, and failing that for an object.
func (b *bucket) List(ctx context.Context, client *source.Client, _ source.Listing) (source.Listing, error) {
	prefix, mayBeObject := b.key, b.key != "" && !strings.HasSuffix(b.key, "/")
	if mayBeObject {
		prefix += "/"
	}
	found, err := b.under(ctx, client, prefix)
	// One may be allowed to read an object but not to list.
	if mayBeObject && len(found) == 0 && (err == nil || source.StatusOf(err) == http.StatusForbidden) {
		switch response, headErr := b.describe(ctx, client, call{method: http.MethodHead, key: b.key}); {
		case headErr == nil && !isMarker(response):
			found, err = []source.File{{Path: path.Base(b.key), Key: b.key, Size: response.size, Version: versionIn(response.Header)}}, nil
		case source.StatusOf(headErr) != http.StatusNotFound:
			err = cmp.Or(err, headErr)
		}
	}
	if err == nil && len(found) == 0 {
		err = errors.New("no object has that key or lies in a folder of that name; check the path")
	}
	// S3 has no revision of a prefix, so the listing's hash serves as one.
	hash := sha256.New()
	for _, file := range found {
		fmt.Fprintf(hash, "%q %d %s\n", file.Path, file.Size, file.Version)
	}
	return source.Listing{Revision: hex.EncodeToString(hash.Sum(nil)[:8]), Files: found}, err
}

func isMarker(m metadata) bool { return strings.Contains(m.Get("Content-Type"), "directory") }

func (b *bucket) under(ctx context.Context, client *source.Client, prefix string) (found []source.File, err error) {
	query := url.Values{"list-type": {"2"}, "prefix": {prefix}, "encoding-type": {"url"}}
	for {
		_, body, err := client.Read(ctx, func() (*http.Response, error) {
			return b.do(ctx, client, call{method: http.MethodGet, query: query})
		})
		if err != nil {
			return nil, err
		}
		var page struct {
			XMLName                             xml.Name `xml:"ListBucketResult"`
			IsTruncated                         bool
			NextContinuationToken, EncodingType string
			Contents                            []struct {
				Key, ETag, LastModified string
				Size                    int64
			}
		}
		if xml.Unmarshal(body, &page) != nil {
			return nil, &source.Unavailable{Err: fmt.Errorf("%s did not answer as S3 does", b.origin.Host)}
		}
		for _, item := range page.Contents {
			if page.EncodingType == "url" {
				if item.Key, err = url.QueryUnescape(item.Key); err != nil {
					return nil, err
				}
			}
			if name, inside := strings.CutPrefix(item.Key, prefix); inside && !strings.HasSuffix(item.Key, "/") {
				modified, _ := time.Parse(time.RFC3339, item.LastModified) // it matters only without an ETag
				found = append(found, source.File{Path: name, Key: item.Key, Size: item.Size, Version: version(item.ETag, modified)})
			}
		}
		if !page.IsTruncated {
			// A directory bucket lists in no order.
			slices.SortStableFunc(found, func(a, b source.File) int { return strings.Compare(a.Key, b.Key) })
			return withoutMarkers(found), nil
		}
		if page.NextContinuationToken == "" || page.NextContinuationToken == query.Get("continuation-token") {
			return nil, fmt.Errorf("%s cut its listing short; it must support ListObjectsV2", b.origin.Host)
		}
		query.Set("continuation-token", page.NextContinuationToken)
	}
}

// withoutMarkers drops the empty objects by which some tools stand for folders.
func withoutMarkers(found []source.File) []source.File {
	folders := map[string]bool{}
	for _, file := range found {
		for dir := path.Dir(file.Path); !folders[dir]; dir = path.Dir(dir) {
			folders[dir] = true
		}
	}
	return slices.DeleteFunc(found, func(file source.File) bool { return file.Size == 0 && folders[file.Path] })
}

type metadata struct {
	http.Header
	size int64
}

// describe returns the headers of the answer to a call, and leaves any body unread.
func (b *bucket) describe(ctx context.Context, client *source.Client, c call) (m metadata, err error) {
	err = client.Retry(ctx, "listing", func() (bool, error) {
		response, err := b.do(ctx, client, c)
		if err != nil {
			return false, err
		}
		m = metadata{response.Header, response.ContentLength}
		return false, response.Body.Close()
	})
	return m, err
}
