package s3

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"handcar/initializer/source"
)

const (
	defaultRegion = "us-east-1"
	emptySHA256   = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

// call is a request to the bucket, or with a key to one of its objects.
type call struct {
	method, key, byteRange string
	query                  url.Values
	// checksum asks for the object's checksum among the headers.
	checksum bool
}

// do makes a call. Some servers refuse to be asked for a checksum, and under KMS that can need a
// permission of its own, so the bucket is then asked without.
func (b *bucket) do(ctx context.Context, client *source.Client, c call) (*http.Response, error) {
	c.checksum = c.checksum && !b.refusesChecksums.Load()
	response, err := b.send(ctx, client, c)
	status := source.StatusOf(err)
	if !c.checksum || status != http.StatusBadRequest && status != http.StatusForbidden && status != http.StatusNotImplemented {
		return response, err
	}
	c.checksum = false
	if response, err = b.send(ctx, client, c); err == nil {
		b.refusesChecksums.Store(true)
	}
	return response, err
}

// send signs and sends a call. A bucket that says it lies in another region is asked again there.
func (b *bucket) send(ctx context.Context, client *source.Client, c call) (*http.Response, error) {
	for moved := false; ; moved = true {
		identity, region, err := b.signAs(ctx, client)
		if err != nil {
			return nil, err
		}
		request := source.NewRequest(ctx, c.method, b.address(region, c), c.byteRange)
		if c.checksum {
			request.Header.Set("X-Amz-Checksum-Mode", "ENABLED")
		}
		if b.settings.requesterPays() {
			request.Header.Set("X-Amz-Request-Payer", "requester")
		}
		if b.zone() != "" && identity.HasKeys() {
			request.Header.Set("X-Amz-S3session-Token", identity.SessionToken)
			identity.SessionToken = ""
		}
		if err := b.sign(request, identity, region); err != nil {
			return nil, err
		}
		response, err := client.Do(request)
		refusal, refused := errors.AsType[*source.Refusal](err)
		if !refused {
			return response, err
		}
		var detail struct{ Code, Region string }
		_ = xml.Unmarshal(refusal.Body, &detail) // the answer to HEAD has no body
		actual := cmp.Or(refusal.Header.Get("X-Amz-Bucket-Region"), detail.Region)
		if moved || actual == region || !validLabel(actual) {
			return nil, explain(err, refusal.Status, detail.Code, identity.AccessKeyID == "")
		}
		b.mutex.Lock()
		b.region = actual
		b.mutex.Unlock()
	}
}

// sign leaves Accept-Encoding out of the signature, since proxies and some servers rewrite it.
func (b *bucket) sign(request *http.Request, identity aws.Credentials, region string) error {
	if !identity.HasKeys() {
		return nil
	}
	defer request.Header.Set("Accept-Encoding", request.Header.Get("Accept-Encoding"))
	request.Header.Del("Accept-Encoding")
	request.Header.Set("X-Amz-Content-Sha256", emptySHA256)
	service := "s3"
	if b.zone() != "" {
		service = "s3express"
	}
	return b.signer.SignHTTP(request.Context(), identity, request, emptySHA256, service, region, time.Now())
}

// validLabel keeps out of a host name whatever would change its domain.
func validLabel(label string) bool {
	return label != "" && strings.Trim(strings.ToLower(label), "abcdefghijklmnopqrstuvwxyz0123456789-_") == ""
}

func explain(err error, status int, code string, anonymous bool) error {
	if code != "" {
		err = fmt.Errorf("%w, %.60q", err, code)
	}
	switch denied := status == http.StatusUnauthorized || status == http.StatusForbidden; {
	case denied && anonymous:
		return fmt.Errorf("%w; no credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, "+
			"or AWS_EC2_METADATA_DISABLED=false to use this instance's role", err)
	case denied && (code == "AccessDenied" || code == ""):
		return fmt.Errorf("%w; check that the keys are current and may list and read this bucket; "+
			"if it is a requester-pays bucket, accept its charges with AWS_REQUEST_PAYER=requester", err)
	case denied, code == "ExpiredToken":
		return fmt.Errorf("%w; check that the keys are current, and may list and read this bucket", err)
	case status == http.StatusNotFound:
		return fmt.Errorf("%w; check the bucket, the key and the endpoint", err)
	}
	return err
}

func (b *bucket) address(region string, c call) *url.URL {
	service := "s3"
	if b.zone() != "" {
		service = "s3express-" + b.zone()
	}
	address, byHost := awsAddress(service, region), !strings.Contains(b.name, ".") && strings.ToLower(b.name) == b.name
	if b.endpoint != nil {
		address, byHost = *b.endpoint, b.settings.nested["addressing_style"] == "virtual"
	}
	if byHost {
		address.Host = b.name + "." + address.Host
	} else {
		address.Path += b.name + "/"
	}
	address.Path += c.key
	address.RawPath, address.RawQuery = httpbinding.EscapePath(address.Path, false), strings.ReplaceAll(c.query.Encode(), "+", "%20")
	return &address
}

func awsAddress(service, region string) url.URL {
	host := service + "." + region + ".amazonaws.com"
	if strings.HasPrefix(region, "cn-") {
		host += ".cn"
	}
	return url.URL{Scheme: "https", Host: host, Path: "/"}
}

// signAs finds the credentials when first needed, and again before they expire.
func (b *bucket) signAs(ctx context.Context, client *source.Client) (aws.Credentials, string, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if !current(b.keys) {
		chain := credentialChain{b.settings, b.region, b.settings.endpoint("STS"), client.Policy.ResponseTimeout}
		if chain.stsEndpoint == "" && b.endpoint != nil {
			chain.stsEndpoint = b.endpoint.String() // keys made for another server are not shown to AWS
		}
		keys, err := chain.retrieve(ctx)
		if err != nil {
			return keys, "", chain.explain(err)
		}
		b.keys = &keys
	}
	if b.zone() == "" || !b.keys.HasKeys() {
		return *b.keys, b.region, nil
	}
	if !current(b.session) {
		session, err := b.createSession(ctx, client, *b.keys, b.region)
		if err != nil {
			return session, "", err
		}
		b.session = &session
	}
	return *b.session, b.region, nil
}

func current(keys *aws.Credentials) bool {
	return keys != nil && (!keys.CanExpire || time.Until(keys.Expires) > time.Minute)
}
