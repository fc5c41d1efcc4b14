package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/ssooidc"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/aws-sdk-go-v2/service/sts/types"

	"handcar/initializer/source"
)

// finder finds whom to sign as. It picks among the AWS SDK's providers itself, since the SDK's own
// chain knows nothing of Kubeflow's keys, and ends at the instance metadata service unasked.
type finder struct {
	*settings
	// http makes each request once. The caller knows how long it can afford to go on trying.
	http *http.Client
	// sts is where roles are assumed.
	sts, region string
}

// identity is empty for anonymous access.
func (f finder) identity(ctx context.Context) (aws.Credentials, error) {
	found, err := f.fromVariables()
	if err == nil && !found.HasKeys() {
		found, err = f.fromProfile(ctx, f.profileName, 0)
	}
	if err == nil && !found.HasKeys() {
		found, err = f.fromHost(ctx)
	}
	if role := f.env.Own("ROLE_ARN"); err == nil && role != "" {
		return f.assume(ctx, found, map[string]string{"role_arn": role})
	}
	return found, err
}

// fromVariables takes a key and its secret from one place, never half from each.
func (f finder) fromVariables() (aws.Credentials, error) {
	shell := source.Env(nil).Get
	for _, from := range []struct {
		prefix string
		get    func(string) string
	}{{"", f.env.Own}, {"AWS_", f.env.Own}, {"AWS_", func(name string) string { return shell(name) }}} {
		id, secret := from.prefix+"ACCESS_KEY_ID", from.prefix+"SECRET_ACCESS_KEY"
		found := aws.Credentials{AccessKeyID: from.get(id), SecretAccessKey: from.get(secret), SessionToken: from.get(from.prefix + "SESSION_TOKEN")}
		if (found.AccessKeyID == "") != (found.SecretAccessKey == "") {
			return found, fmt.Errorf("only one of %s and %s is set; set both", id, secret)
		}
		if found.HasKeys() {
			return found, nil
		}
	}
	return aws.Credentials{}, nil
}

func (f finder) fromProfile(ctx context.Context, name string, depth int) (found aws.Credentials, err error) {
	const longestChain = 8
	profile := f.profile(name)
	switch parent, from := profile["source_profile"], profile["credential_source"]; {
	case depth > longestChain:
		return found, fmt.Errorf("the source_profile of %q leads round in a circle", name)
	case parent != "" && parent != name:
		found, err = f.fromProfile(ctx, parent, depth+1)
	case from == "Ec2InstanceMetadata":
		found, err = f.fromInstance(ctx)
	case from == "EcsContainer" && f.containerAddress() != "":
		found, err = f.fromContainer(ctx)
	case profile["aws_access_key_id"] != "":
		found = aws.Credentials{
			AccessKeyID: profile["aws_access_key_id"], SecretAccessKey: profile["aws_secret_access_key"], SessionToken: profile["aws_session_token"],
		}
		if found.SecretAccessKey == "" {
			err = fmt.Errorf("profile %q has no aws_secret_access_key; add it", name)
		}
	case profile["web_identity_token_file"] != "":
		return f.fromWebIdentity(ctx, profile["role_arn"], profile["web_identity_token_file"], profile["role_session_name"])
	case profile["sso_role_name"] != "":
		if found, err = f.fromSSO(ctx, profile); err != nil {
			err = fmt.Errorf("%w; try `aws sso login --profile %s`", err, name)
		}
	case profile["credential_process"] != "":
		if found, err = fromProcess(ctx, profile["credential_process"]); err != nil {
			err = fmt.Errorf("the credential_process of profile %q %w; run it to see why", name, err)
		}
	}
	if err == nil && profile["role_arn"] != "" {
		return f.assume(ctx, found, profile)
	}
	return found, err
}

// fromProcess shows nothing that the command prints, since any of it may be a key.
func fromProcess(ctx context.Context, command string) (aws.Credentials, error) {
	found, err := processcreds.NewProviderCommand(processcreds.NewCommandBuilderFunc(func(ctx context.Context) (*exec.Cmd, error) {
		cmd := exec.CommandContext(ctx, "sh", "-c", command)
		cmd.WaitDelay = time.Second // its children may hold the output open
		return cmd, nil
	})).Retrieve(ctx)
	if err != nil {
		err = fmt.Errorf("did not print keys as JSON and exit with 0 within %s", processcreds.DefaultTimeout)
	}
	return found, err
}

func (f finder) fromSSO(ctx context.Context, profile map[string]string) (aws.Credentials, error) {
	name := profile["sso_session"]
	session := f.sections["sso-session "+name]
	region, start := cmp.Or(session["sso_region"], profile["sso_region"]), cmp.Or(session["sso_start_url"], profile["sso_start_url"])
	cache, err := ssocreds.StandardCachedTokenFilepath(cmp.Or(name, start))
	if err != nil {
		return aws.Credentials{}, err
	}
	// A login is never shown to the server that AWS_ENDPOINT_URL names for S3.
	renewer := ssooidc.New(ssooidc.Options{
		Region: region, HTTPClient: f.http, Retryer: aws.NopRetryer{}, BaseEndpoint: optional(f.env.Get("AWS_ENDPOINT_URL_SSO_OIDC")),
	})
	portal := sso.New(sso.Options{Region: region, HTTPClient: f.http, Retryer: aws.NopRetryer{}, BaseEndpoint: optional(f.env.Get("AWS_ENDPOINT_URL_SSO"))})
	login, err := ssocreds.NewSSOTokenProvider(renewer, cache).RetrieveBearerToken(ctx)
	if err != nil {
		return aws.Credentials{}, err
	}
	role := profile["sso_role_name"]
	answer, err := portal.GetRoleCredentials(ctx, &sso.GetRoleCredentialsInput{AccessToken: &login.Value, AccountId: optional(profile["sso_account_id"]), RoleName: &role})
	if err != nil {
		return aws.Credentials{}, err
	}
	given := answer.RoleCredentials
	if given == nil {
		return keysOfRole(role, nil)
	}
	return keysOfRole(role, &types.Credentials{
		AccessKeyId: given.AccessKeyId, SecretAccessKey: given.SecretAccessKey, SessionToken: given.SessionToken, Expiration: new(time.UnixMilli(given.Expiration)),
	})
}

// fromHost takes an identity of this machine, if the user or the platform has named one.
func (f finder) fromHost(ctx context.Context) (aws.Credentials, error) {
	switch token := f.env.Get("AWS_WEB_IDENTITY_TOKEN_FILE"); {
	case token != "":
		return f.fromWebIdentity(ctx, f.env.Get("AWS_ROLE_ARN"), token, f.env.Get("AWS_ROLE_SESSION_NAME"))
	case f.containerAddress() != "":
		return f.fromContainer(ctx)
	case strings.EqualFold(f.env.Get("AWS_EC2_METADATA_DISABLED"), "false"):
		return f.fromInstance(ctx)
	}
	return aws.Credentials{}, nil
}

func (f finder) fromInstance(ctx context.Context) (aws.Credentials, error) {
	// The SDK's own client soon gives up on a token that cannot reach a container, and goes on without.
	metadata := imds.New(imds.Options{Endpoint: f.env.Get("AWS_EC2_METADATA_SERVICE_ENDPOINT")})
	return ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = metadata }).Retrieve(ctx)
}

// The link-local agents that hand out a container's credentials.
const ecsAgent, eksAgent, eksAgentV6 = "169.254.170.2", "169.254.170.23", "fd00:ec2::23"

// containerAddress reads only the process's environment, where the platform puts it: a manifest must
// not be able to send the platform's token elsewhere.
func (finder) containerAddress() string {
	if path := os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); path != "" {
		return "http://" + ecsAgent + path
	}
	return os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
}

func (f finder) fromContainer(ctx context.Context) (aws.Credentials, error) {
	address, err := url.Parse(f.containerAddress())
	if err != nil {
		return aws.Credentials{}, errors.New("AWS_CONTAINER_CREDENTIALS_FULL_URI is not a URL")
	}
	ip, _ := netip.ParseAddr(address.Hostname()) // a name is no loopback address
	if address.Scheme != "https" && !ip.IsLoopback() && !slices.Contains([]string{"localhost", ecsAgent, eksAgent, eksAgentV6}, address.Hostname()) {
		return aws.Credentials{}, fmt.Errorf("AWS_CONTAINER_CREDENTIALS_FULL_URI names %s, which is not on this machine; use https", address.Host)
	}
	token := []byte(os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN"))
	if file := os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); file != "" {
		if token, err = os.ReadFile(file); err != nil {
			return aws.Credentials{}, err
		}
	}
	return endpointcreds.New(address.String(), func(o *endpointcreds.Options) {
		o.HTTPClient, o.Retryer, o.AuthorizationToken = f.http, aws.NopRetryer{}, strings.TrimSpace(string(token))
	}).Retrieve(ctx)
}

func (f finder) tokenService(as aws.Credentials) *sts.Client {
	return sts.New(sts.Options{
		Region: f.region, BaseEndpoint: &f.sts, HTTPClient: f.http, Retryer: aws.NopRetryer{}, Credentials: credentials.StaticCredentialsProvider{Value: as},
	})
}

const defaultSession = "handcar"

func (f finder) fromWebIdentity(ctx context.Context, role, tokenFile, session string) (aws.Credentials, error) {
	token, err := os.ReadFile(tokenFile)
	if err != nil {
		return aws.Credentials{}, err
	}
	answer, err := f.tokenService(aws.Credentials{}).AssumeRoleWithWebIdentity(ctx, &sts.AssumeRoleWithWebIdentityInput{
		RoleArn: &role, RoleSessionName: new(cmp.Or(session, defaultSession)), WebIdentityToken: new(strings.TrimSpace(string(token))),
	})
	if err != nil {
		return aws.Credentials{}, fmt.Errorf("role %s: %w", role, err)
	}
	return keysOfRole(role, answer.Credentials)
}

func (f finder) assume(ctx context.Context, base aws.Credentials, profile map[string]string) (aws.Credentials, error) {
	role := profile["role_arn"]
	if !base.HasKeys() {
		return base, fmt.Errorf("role %s: there are no keys to assume it with; set ACCESS_KEY_ID and SECRET_ACCESS_KEY, or AWS_PROFILE", role)
	}
	answer, err := f.tokenService(base).AssumeRole(ctx, &sts.AssumeRoleInput{
		RoleArn: &role, RoleSessionName: new(cmp.Or(profile["role_session_name"], defaultSession)), ExternalId: optional(profile["external_id"]),
	})
	if err != nil {
		return aws.Credentials{}, fmt.Errorf("role %s: %w", role, err)
	}
	return keysOfRole(role, answer.Credentials)
}

// keysOfRole allows for a server that answers but is no token service, over which the SDK's providers panic.
func keysOfRole(role string, given *types.Credentials) (aws.Credentials, error) {
	if given == nil || given.AccessKeyId == nil || given.SecretAccessKey == nil {
		return aws.Credentials{}, fmt.Errorf("role %s: the server gave no keys for it; check the AWS_ENDPOINT_URL variables", role)
	}
	return aws.Credentials{
		AccessKeyID: *given.AccessKeyId, SecretAccessKey: *given.SecretAccessKey, SessionToken: aws.ToString(given.SessionToken),
		CanExpire: given.Expiration != nil, Expires: aws.ToTime(given.Expiration),
	}, nil
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// isOutage tells a failure of the network or the server from an answer.
func isOutage(err error) bool {
	var answer interface{ HTTPStatusCode() int }
	if errors.As(err, &answer) && source.Retryable(answer.HTTPStatusCode()) {
		return true
	}
	return errors.As(err, new(*url.Error)) || errors.Is(err, context.DeadlineExceeded)
}
