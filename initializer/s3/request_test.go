package s3

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer/source"
)

// This test only works addresses out. It makes no connection.
func TestEachKindOfBucketHasItsAddress(t *testing.T) {
	config := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(config, []byte("[default]\nignore_configured_endpoint_urls = true\nendpoint_url = https://ignored.test\n"+
		"[profile by-path]\nendpoint_url = https://own.test\n[profile by-host]\nendpoint_url = https://own.test\ns3 =\n  addressing_style = virtual\n"), 0o600))
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"} {
		t.Setenv(name, "")
	}
	for want, given := range map[string]struct{ bucket, profile string }{
		"https://data.s3.us-west-2.amazonaws.com/k":                                 {"data", "default"},
		"https://s3.us-west-2.amazonaws.com/my.data/k":                              {"my.data", "default"},
		"https://data--usw2-az1--x-s3.s3express-usw2-az1.us-west-2.amazonaws.com/k": {"data--usw2-az1--x-s3", "default"},
		"https://own.test/data/k":                                                   {"data", "by-path"},
		"https://data.own.test/k":                                                   {"data", "by-host"},
	} {
		env := source.Env{"AWS_CONFIG_FILE": config, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": given.profile}
		opened, err := newBucket(source.Target{Rest: given.bucket, Env: env})
		require.NoError(t, err)
		assert.Equal(t, want, opened.(*bucket).address("us-west-2", call{key: "k"}).String())
	}
}
