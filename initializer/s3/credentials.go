package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"handcar/initializer/source"
)

// credentialChain is the AWS SDK's own chain, with four differences: the initializer's settings come
// first, the instance metadata service is asked only when the user says so, roles are assumed at the
// user's own server, and nothing that a credential_process prints is shown.
type credentialChain struct {
	*settings
	// stsEndpoint is empty for AWS's own.
	region, stsEndpoint string
	// timeout bounds each request, which is made once. The caller knows how long it can go on trying.
	timeout time.Duration
}

// retrieve returns no keys for anonymous access.
func (c credentialChain) retrieve(ctx context.Context) (aws.Credentials, error) {
	loaded, err := c.load(ctx)
	if err != nil {
		return aws.Credentials{}, err
	}
	provider := c.quiet(loaded.Credentials)
	if aws.IsCredentialsProvider(provider, (*ec2rolecreds.Provider)(nil)) && !c.mayAskInstance() {
		provider = nil
	}
	if role := c.env.Own("ROLE_ARN"); role != "" {
		if provider == nil {
			return aws.Credentials{}, fmt.Errorf("there are no keys to assume %s with; set ACCESS_KEY_ID and SECRET_ACCESS_KEY, or AWS_PROFILE", role)
		}
		provider = stscreds.NewAssumeRoleProvider(sts.NewFromConfig(loaded), role, c.assumeRoleOptions)
	}
	if provider == nil {
		return aws.Credentials{}, nil
	}
	return provider.Retrieve(ctx)
}

func (c credentialChain) load(ctx context.Context) (aws.Config, error) {
	httpClient := awshttp.NewBuildableClient().WithTimeout(c.timeout)
	options := config.LoadOptions{
		Region: c.region, SharedConfigProfile: c.env.Own("AWS_PROFILE"),
		SharedConfigFiles: []string{c.configFile}, SharedCredentialsFiles: []string{c.credentialsFile},
		HTTPClient: httpClient, Retryer: func() aws.Retryer { return aws.NopRetryer{} }, Logger: logging.Nop{},
		// The mode "auto" would ask the metadata service for the region.
		DefaultsModeOptions:      config.DefaultsModeOptions{Mode: aws.DefaultsModeStandard},
		EC2IMDSClientEnableState: imds.ClientDisabled, EC2IMDSEndpoint: c.env.Own("AWS_EC2_METADATA_SERVICE_ENDPOINT"),

		AssumeRoleCredentialOptions:      c.assumeRoleOptions,
		WebIdentityRoleCredentialOptions: c.webIdentityOptions,
		EndpointCredentialOptions:        func(o *endpointcreds.Options) { o.HTTPClient = httpClient },
	}
	if c.mayAskInstance() {
		options.EC2IMDSClientEnableState = imds.ClientEnabled
	}
	if path := c.caBundle(); path != "" {
		bundle, err := os.ReadFile(path)
		if err != nil {
			return aws.Config{}, err
		}
		options.CustomCABundle = bytes.NewReader(bundle)
	}
	keys, err := c.keysInVariables()
	if err != nil {
		return aws.Config{}, err
	}
	if keys.HasKeys() {
		options.Credentials = credentials.StaticCredentialsProvider{Value: keys}
	}
	loaded, err := config.LoadDefaultConfig(ctx, func(o *config.LoadOptions) error {
		*o = options
		return nil
	})
	if errors.Is(err, config.AssumeRoleTokenProviderNotSetError{}) {
		err = errors.New("the profile's role needs an MFA code; first run `eval \"$(aws configure export-credentials --format env)\"`")
	}
	if token := c.env.Own("AWS_WEB_IDENTITY_TOKEN_FILE"); err == nil && token != "" && !keys.HasKeys() {
		loaded.Credentials = stscreds.NewWebIdentityRoleProvider(sts.NewFromConfig(loaded), c.env.Get("AWS_ROLE_ARN"), stscreds.IdentityTokenFile(token), c.webIdentityOptions)
	}
	return loaded, err
}

func (c credentialChain) mayAskInstance() bool {
	disabled := strings.ToLower(c.env.Get("AWS_EC2_METADATA_DISABLED"))
	return disabled == "false" || disabled == "" && c.baseProfile().CredentialSource == "Ec2InstanceMetadata"
}

// keysInVariables takes a key and its secret from one place, never half from each.
func (c credentialChain) keysInVariables() (aws.Credentials, error) {
	shell := func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
	for _, from := range []struct {
		prefix string
		get    func(string) string
	}{{"", c.env.Own}, {"AWS_", c.env.Own}, {"AWS_", shell}} {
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

// The SDK also calls these two with no client, to see what they set.

func (c credentialChain) assumeRoleOptions(o *stscreds.AssumeRoleOptions) {
	o.RoleSessionName = cmp.Or(o.RoleSessionName, sessionName)
	if client, ok := o.Client.(*sts.Client); ok {
		o.Client = sts.New(client.Options(), c.stsOptions)
	}
}

func (c credentialChain) webIdentityOptions(o *stscreds.WebIdentityRoleOptions) {
	o.RoleSessionName = cmp.Or(o.RoleSessionName, sessionName)
	if client, ok := o.Client.(*sts.Client); ok {
		o.Client = sts.New(client.Options(), c.stsOptions)
	}
}

const sessionName = "handcar"

func (c credentialChain) stsOptions(o *sts.Options) {
	o.Credentials = c.quiet(o.Credentials)
	if c.stsEndpoint != "" {
		o.BaseEndpoint = &c.stsEndpoint
	}
}

// quiet replaces the SDK's way to run a credential_process, which shows what it prints. Any of that may be a key.
func (c credentialChain) quiet(provider aws.CredentialsProvider) aws.CredentialsProvider {
	if !aws.IsCredentialsProvider(provider, (*processcreds.Provider)(nil)) {
		return provider
	}
	profile := c.baseProfile()
	process := processcreds.NewProviderCommand(processcreds.NewCommandBuilderFunc(func(ctx context.Context) (*exec.Cmd, error) {
		cmd := exec.CommandContext(ctx, "sh", "-c", profile.CredentialProcess)
		cmd.WaitDelay = time.Second // its children may hold the output open
		return cmd, nil
	}))
	return aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		found, err := process.Retrieve(ctx)
		if err != nil {
			err = fmt.Errorf("the credential_process of profile %q did not print keys as JSON and exit with 0 within %s; run it to see why",
				profile.Profile, processcreds.DefaultTimeout)
		}
		return found, err
	})
}

// explain marks an outage as such, and otherwise says how to log in again where the profile is a login.
func (c credentialChain) explain(err error) error {
	err = fmt.Errorf("finding credentials: %w", err)
	var answer interface{ HTTPStatusCode() int }
	switch profile := c.baseProfile(); {
	case errors.As(err, &answer) && source.Retryable(answer.HTTPStatusCode()), errors.As(err, new(*url.Error)), errors.Is(err, context.DeadlineExceeded):
		return &source.Unavailable{Err: err}
	case profile.SSORoleName != "":
		return fmt.Errorf("%w; try `aws sso login --profile %s`", err, profile.Profile)
	case profile.LoginSession != "":
		return fmt.Errorf("%w; try `aws login --profile %s`", err, profile.Profile)
	}
	return err
}
