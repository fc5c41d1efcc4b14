package initializer

import (
	"crypto/sha1"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer/hubtest"
)

func TestAKeyNamesAFolderOrAnObjectAndNeverItsSiblings(t *testing.T) {
	b, h := startBucket(t), newHome(t)
	b.put(map[string]string{"data/": "", "data/a": "a", "data/sub": "", "data/sub/b": "b", "data-old/a": "old", "data.csv": "csv", "data.csv.bak": "bak"})
	h.gives(b.request("s3://bucket/data"), map[string]string{"a": "a", "sub/b": "b"})
	h.gives(b.request("s3://bucket/data/"), map[string]string{"a": "a", "sub/b": "b"})
	h.gives(b.request("s3://bucket/data.csv"), map[string]string{"data.csv": "csv"})
	assert.Len(t, read(t, h.fetch(b.request("s3://bucket")).dir), 5)
	assert.Contains(t, h.fails(b.request("s3://bucket/dat")), "no object has that key")

	byKey := b.request("s3://bucket/data")
	byKey.Ignore = []string{"data/sub/*"}
	h.gives(byKey, map[string]string{"a": "a"})

	b.SetFault(func(r hubtest.Request) (fault hubtest.Fault) {
		if r.URL.Query().Has("list-type") {
			fault.Status = http.StatusForbidden
		}
		return fault
	})
	newHome(t).gives(b.request("s3://bucket/data.csv"), map[string]string{"data.csv": "csv"})
	assert.Contains(t, h.fails(b.request("s3://bucket/data")), "no credentials were found")
}

func TestETagsAreCheckedOnlyWhereTheyAreChecksums(t *testing.T) {
	want := map[string]string{one: noise(250)}
	start := func(parts []int, header http.Header) (*bucket, Request) {
		b := startBucket(t)
		b.parts, b.header = parts, header
		b.put(want)
		return b, b.request("s3://bucket")
	}
	b, multipart := start([]int{100, 100, 50}, nil)
	newHome(t).gives(multipart, want)
	spoilAlways(&b.Wire, one, hubtest.Fault{Corrupt: true})
	assert.Contains(t, newHome(t).fails(multipart), "checksum mismatch")

	_, uneven := start([]int{100, 60, 90}, nil)
	newHome(t).gives(uneven, want)
	_, encrypted := start(nil, http.Header{"X-Amz-Server-Side-Encryption": {"aws:kms"}})
	newHome(t).gives(encrypted, want)
}

// signedBy fetches, and returns the key and region of the last request's signature.
func signedBy(t *testing.T, b *bucket, env map[string]string) string {
	t.Helper()
	b.Reset()
	b.put(named(one))
	newHome(t).gives(Request{Kind: Dataset, URI: "s3://bucket", Env: env}, named(one))
	requests := b.Requests()
	_, scope, signed := strings.Cut(requests[len(requests)-1].Header.Get("Authorization"), "Credential=")
	if !signed {
		return "nobody"
	}
	parts := strings.Split(scope, "/")
	return parts[0] + " in " + parts[2]
}

func TestSettingsComeFromKubeflowsKeysThenVariablesThenProfiles(t *testing.T) {
	b, user := startBucket(t), t.TempDir()
	t.Setenv("HOME", user)
	t.Setenv("AWS_ENDPOINT_URL_S3", b.url)
	t.Setenv("REGION", "of-another-program")
	assert.Equal(t, "nobody", signedBy(t, b, nil))

	write(t, user, map[string]string{
		".aws/credentials": "[default]\r\naws_access_key_id = DEFAULT\r\naws_secret_access_key = a#b;c\r\n",
		".aws/config": fmt.Sprintf("[default]\nregion = eu-west-1\n[profile work]\naws_access_key_id=WORK\naws_secret_access_key=x\nservices = own\n"+
			"[profile tool]\ncredential_process = cat %s/keys.json\n[services own]\ns3 =\n  endpoint_url = %s\n", user, b.url),
		"keys.json": `{"Version":1,"AccessKeyId":"TOOL","SecretAccessKey":"x"}`,
	})
	assert.Equal(t, "DEFAULT in eu-west-1", signedBy(t, b, nil))
	assert.Equal(t, "TOOL in us-east-1", signedBy(t, b, map[string]string{"AWS_PROFILE": "tool"}))
	assert.ErrorContains(t, Check(Request{URI: "s3://bucket", Env: map[string]string{"AWS_PROFILE": "absent"}}), `"absent"`)

	t.Setenv("AWS_PROFILE", "work")
	t.Setenv("AWS_ENDPOINT_URL", "")
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	where, err := locate(Request{URI: "s3://bucket"})
	require.NoError(t, err)
	require.Equal(t, b.url, "http://"+where.remote.Origin().Host)
	assert.Equal(t, "WORK in us-east-1", signedBy(t, b, nil))

	t.Setenv("AWS_ACCESS_KEY_ID", "SHELL")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "x")
	t.Setenv("AWS_SESSION_TOKEN", "of-the-shell")
	t.Setenv("AWS_REGION", "us-west-2")
	assert.Equal(t, "SHELL in us-west-2", signedBy(t, b, nil))
	assert.Equal(t, "OWN in eu-north-1", signedBy(t, b, map[string]string{"ACCESS_KEY_ID": "OWN", "SECRET_ACCESS_KEY": "x", "REGION": "eu-north-1"}))
	assert.Empty(t, b.Requests()[0].Header.Get("X-Amz-Security-Token"))
	assert.Contains(t, newHome(t).fails(Request{Kind: Dataset, URI: "s3://bucket", Env: map[string]string{"ACCESS_KEY_ID": "OWN"}}), "set both")
}

func TestABucketIsFollowedToItsRegion(t *testing.T) {
	b := startBucket(t)
	b.SetFault(func(r hubtest.Request) hubtest.Fault {
		if strings.Contains(r.Header.Get("Authorization"), "/ap-south-1/") {
			return hubtest.Fault{}
		}
		return hubtest.Fault{Status: http.StatusMovedPermanently, Header: http.Header{"X-Amz-Bucket-Region": {"ap-south-1"}}}
	})
	assert.Equal(t, "KEY in ap-south-1", signedBy(t, b, map[string]string{"ENDPOINT": b.url, "ACCESS_KEY_ID": "KEY", "SECRET_ACCESS_KEY": "x", "REGION": "auto"}))
}

func TestRolesAreAssumed(t *testing.T) {
	b := startBucket(t)
	sts, _ := serve(t, http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		assert.Contains(t, in.Header.Get("Authorization"), "Credential=BASE/")
		fmt.Fprintf(out, `<AssumeRoleResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleResult><Credentials>
			<AccessKeyId>%s</AccessKeyId><SecretAccessKey>x</SecretAccessKey><SessionToken>y</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
			</Credentials></AssumeRoleResult></AssumeRoleResponse>`, in.FormValue("RoleArn"))
	}))
	config := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(config, []byte("[default]\naws_access_key_id=BASE\naws_secret_access_key=x\n[profile p]\nrole_arn=PROFILE\nsource_profile=default\n"), 0o600))
	for role, env := range map[string]map[string]string{"KUBEFLOW": {"ROLE_ARN": "KUBEFLOW"}, "PROFILE": {"AWS_PROFILE": "p"}} {
		maps.Copy(env, map[string]string{"ENDPOINT": b.url, "AWS_ENDPOINT_URL_STS": sts, "AWS_CONFIG_FILE": config})
		assert.Equal(t, role+" in us-east-1", signedBy(t, b, env))
	}
	silent, _ := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	request := Request{Kind: Dataset, URI: "s3://bucket", Env: map[string]string{"ROLE_ARN": "r", "ENDPOINT": silent, "AWS_CONFIG_FILE": config}}
	assert.Contains(t, newHome(t).fails(request), "finding credentials")
}

func TestTheCacheStandsInWhenTheTokenServiceIsDown(t *testing.T) {
	b, h := startBucket(t), newHome(t)
	b.put(named(one))
	var wire hubtest.Wire
	issuer := wire.Wrap(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(out, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE</AccessKeyId>
			<SecretAccessKey>x</SecretAccessKey><SessionToken>y</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`)
	}))
	sts, _ := serve(t, http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		_ = in.ParseForm() // a server notices that its client has left only once it has read the body
		issuer.ServeHTTP(out, in)
	}))
	request := Request{Kind: Dataset, URI: "s3://bucket", Env: map[string]string{
		"ENDPOINT": b.url, "AWS_ENDPOINT_URL_STS": sts, "ACCESS_KEY_ID": "KEY", "SECRET_ACCESS_KEY": "x", "ROLE_ARN": "role",
	}}
	h.gives(request, named(one))
	h.quickRetry.ResponseTimeout = 100 * time.Millisecond
	for _, fault := range []hubtest.Fault{{Hang: true}, {Status: http.StatusServiceUnavailable}, {Status: http.StatusTooManyRequests}} {
		wire.SetFault(func(hubtest.Request) hubtest.Fault { return fault })
		assert.Contains(t, strings.Join(h.gives(request, named(one)).Notices, ""), "cached revision", "%+v", fault)
	}
}

func TestACredentialProcessMayTakeLongerThanAServer(t *testing.T) {
	b, h := startBucket(t), newHome(t)
	b.put(named(one))
	dir := write(t, t.TempDir(), map[string]string{
		"config": "[default]\ncredential_process = sleep 0.3 && cat \"$KEYS\"\n", "keys": `{"Version":1,"AccessKeyId":"TOOL","SecretAccessKey":"x"}`,
	})
	t.Setenv("KEYS", filepath.Join(dir, "keys"))
	request := Request{Kind: Dataset, URI: "s3://bucket", Env: map[string]string{"ENDPOINT": b.url, "AWS_CONFIG_FILE": filepath.Join(dir, "config")}}
	h.gives(request, named(one))
	h.quickRetry.ResponseTimeout = 100 * time.Millisecond
	h.gives(request, named(one))
}

func TestInstanceMetadataIsReadOnlyWhenAskedFor(t *testing.T) {
	var metadata hubtest.Wire
	address, _ := serve(t, metadata.Wrap(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		if strings.HasSuffix(in.URL.Path, "/role") {
			fmt.Fprint(out, `{"Code":"Success","AccessKeyId":"INSTANCE","SecretAccessKey":"x","Expiration":"2999-01-01T00:00:00Z"}`)
		} else {
			fmt.Fprint(out, "role")
		}
	})))
	b := startBucket(t)
	env := map[string]string{"ENDPOINT": b.url, "AWS_EC2_METADATA_SERVICE_ENDPOINT": address}
	assert.Equal(t, "nobody", signedBy(t, b, env))
	env["AWS_CONFIG_FILE"] = filepath.Join(write(t, t.TempDir(), map[string]string{
		"config": "[default]\ndefaults_mode = auto\n[profile role]\nrole_arn = r\n",
	}), "config")
	assert.Equal(t, "nobody", signedBy(t, b, env))
	env["AWS_PROFILE"] = "role"
	assert.Contains(t, newHome(t).fails(Request{Kind: Dataset, URI: "s3://bucket", Env: env}), "finding credentials")
	delete(env, "AWS_PROFILE")
	assert.Empty(t, metadata.Requests())
	env["AWS_EC2_METADATA_DISABLED"] = "false"
	assert.Equal(t, "INSTANCE in us-east-1", signedBy(t, b, env))
}

func TestThePlatformsAndLoginsOfAWSGiveCredentials(t *testing.T) {
	b, user := startBucket(t), t.TempDir()
	t.Setenv("HOME", user)
	issuer, _ := serve(t, http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		const rest = `"secretAccessKey":"x","sessionToken":"y"`
		switch in.URL.Path {
		case "/container":
			fmt.Fprintf(out, `{"AccessKeyId":%q,%s}`, in.Header.Get("Authorization"), rest)
		case "/token":
			fmt.Fprint(out, `{"accessToken":"RENEWED","expiresIn":3600}`)
		case "/federation/credentials":
			fmt.Fprintf(out, `{"roleCredentials":{"accessKeyId":%q,%s,"expiration":32503680000000}}`, in.Header.Get("X-Amz-Sso_bearer_token"), rest)
		default:
			fmt.Fprintf(out, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>%s</AccessKeyId>
				<SecretAccessKey>x</SecretAccessKey><SessionToken>y</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
				</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, in.FormValue("WebIdentityToken"))
		}
	}))
	login := func(key string) string { return fmt.Sprintf(".aws/sso/cache/%x.json", sha1.Sum([]byte(key))) }
	write(t, user, map[string]string{
		"token": "TOKEN",
		".aws/config": "[profile old]\nsso_start_url=start\nsso_region=eu-west-1\nsso_account_id=1\nsso_role_name=r\n" +
			"[profile new]\nsso_session=s\nsso_account_id=1\nsso_role_name=r\n[sso-session s]\nsso_start_url=start\nsso_region=eu-west-1\n" +
			"[profile garbled]\ncredential_process = echo SECRET$?\n[profile chained]\nrole_arn=r\nsource_profile=garbled\n" +
			"[profile console]\nlogin_session=arn\n[profile lapsed]\nlogin_session=other\n",
		fmt.Sprintf(".aws/login/cache/%s.json", sha256Of("arn")): `{"clientId":"c","refreshToken":"r","dpopKey":"k","accessToken":
			{"accessKeyId":"CONSOLE","secretAccessKey":"x","sessionToken":"y","accountId":"1","expiresAt":"2999-01-01T00:00:00Z"}}`,
		login("start"): `{"accessToken":"CURRENT","expiresAt":"2999-01-01T00:00:00Z"}`,
		login("s"):     `{"accessToken":"STALE","expiresAt":"2001-01-01T00:00:00Z","refreshToken":"r","clientId":"c","clientSecret":"s"}`,
	})
	t.Setenv("AWS_ENDPOINT_URL_S3", b.url)
	for _, service := range []string{"STS", "SSO", "SSO_OIDC", "SIGNIN"} {
		t.Setenv("AWS_ENDPOINT_URL_"+service, issuer)
	}
	token := filepath.Join(user, "token")
	assert.Equal(t, "CURRENT in us-east-1", signedBy(t, b, map[string]string{"AWS_PROFILE": "old"}))
	assert.Equal(t, "RENEWED in us-east-1", signedBy(t, b, map[string]string{"AWS_PROFILE": "new"}))
	assert.Equal(t, "TOKEN in us-east-1", signedBy(t, b, map[string]string{"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": "role"}))
	assert.Equal(t, "CONSOLE in us-east-1", signedBy(t, b, map[string]string{"AWS_PROFILE": "console"}))
	for profile, advice := range map[string]string{"garbled": "credential_process", "chained": "credential_process", "lapsed": "aws login --profile lapsed"} {
		failure := newHome(t).fails(Request{Kind: Dataset, URI: "s3://bucket", Env: map[string]string{"AWS_PROFILE": profile}})
		assert.Contains(t, failure, advice)
		assert.NotContains(t, failure, "SECRET0")
	}

	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", issuer+"/container")
	t.Setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token)
	assert.Equal(t, "TOKEN in us-east-1", signedBy(t, b, nil))
}
