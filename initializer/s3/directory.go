package s3

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"handcar/initializer/source"
)

// A directory bucket (S3 Express One Zone) lies at an address of its zone, and takes only the keys of
// a session, which last five minutes.

// zone returns the ZONE of a directory bucket, whose name is BASE--ZONE--x-s3. Other buckets have none.
func (b *bucket) zone() string {
	parts := strings.Split(b.name, "--")
	if n := len(parts); n >= 3 && (parts[n-1] == "x-s3" || parts[n-1] == "xa-s3") {
		return parts[n-2]
	}
	return ""
}

// createSession trades the user's keys for a session's. It asks to read only, which is all that many policies allow.
func (b *bucket) createSession(ctx context.Context, client *source.Client, keys aws.Credentials, region string) (aws.Credentials, error) {
	request := source.NewRequest(ctx, http.MethodGet, b.address(region, call{query: url.Values{"session": {""}}}), "")
	request.Header.Set("X-Amz-Create-Session-Mode", "ReadOnly")
	if err := b.sign(request, keys, region); err != nil {
		return aws.Credentials{}, err
	}
	response, err := client.Do(request)
	if err != nil {
		return aws.Credentials{}, fmt.Errorf("%w; a directory bucket needs its own region in AWS_REGION, and the permission s3express:CreateSession", err)
	}
	defer response.Body.Close()
	var answer struct {
		Credentials struct {
			ID                            string `xml:"AccessKeyId"`
			SecretAccessKey, SessionToken string
			Expiration                    time.Time
		}
	}
	if err := xml.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&answer); err != nil || answer.Credentials.ID == "" {
		return aws.Credentials{}, &source.Unavailable{Err: fmt.Errorf("%s gave no session for the directory bucket", b.origin.Host)}
	}
	given := answer.Credentials
	return aws.Credentials{
		AccessKeyID: given.ID, SecretAccessKey: given.SecretAccessKey, SessionToken: given.SessionToken, CanExpire: true, Expires: given.Expiration,
	}, nil
}
