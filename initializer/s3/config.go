package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/config"
	"gopkg.in/ini.v1"

	"handcar/initializer/source"
)

// settings are Kubeflow's keys, then the AWS variables, then the profile that the AWS SDK reads.
type settings struct {
	env source.Env
	// profileName is empty unless the user named one.
	profileName, configFile, credentialsFile string
	profile                                  config.SharedConfig
	// nested holds the profile's settings under "s3 =", which the AWS command line reads and the SDK does not.
	nested map[string]string
}

// loadSettings reads only files.
func loadSettings(env source.Env) (s *settings, err error) {
	s = &settings{
		env: env, profileName: env.Get("AWS_PROFILE", "AWS_DEFAULT_PROFILE"),
		configFile:      cmp.Or(env.Get("AWS_CONFIG_FILE"), config.DefaultSharedConfigFilename()),
		credentialsFile: cmp.Or(env.Get("AWS_SHARED_CREDENTIALS_FILE"), config.DefaultSharedCredentialsFilename()),
	}
	for _, file := range []string{s.configFile, s.credentialsFile} {
		// The SDK would pass over the first profile without a word.
		if data, _ := os.ReadFile(file); bytes.HasPrefix(data, []byte("\ufeff[")) {
			return nil, fmt.Errorf("%s begins with a byte-order mark, which the AWS tools cannot read; save it as plain UTF-8", file)
		}
	}
	s.profile, err = config.LoadSharedConfigProfile(context.Background(), cmp.Or(s.profileName, "default"), func(o *config.LoadSharedConfigOptions) {
		o.ConfigFiles, o.CredentialsFiles = []string{s.configFile}, []string{s.credentialsFile}
	})
	if missing, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok && missing.Profile == cmp.Or(s.profileName, "default") {
		if s.profileName == "" {
			return s, nil
		}
		return nil, fmt.Errorf("AWS_PROFILE is %q, which is in neither %s nor %s; add it or unset the variable", s.profileName, s.configFile, s.credentialsFile)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; check the profile with `aws configure list`", err)
	}
	s.nested = nestedSettings(s.configFile, s.profile.Profile)
	return s, nil
}

func nestedSettings(configFile, profile string) map[string]string {
	file, err := ini.LoadSources(ini.LoadOptions{Loose: true, AllowNestedValues: true, SkipUnrecognizableLines: true}, configFile)
	if err != nil {
		return nil // the SDK has the word on whether the file is valid
	}
	nested := map[string]string{}
	for _, section := range []string{profile, "profile " + profile} {
		for _, line := range file.Section(section).Key("s3").NestedValues() {
			name, value, _ := strings.Cut(line, "=")
			nested[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	return nested
}

// endpoint returns the user's address for a service, "S3" or "STS", or "" for AWS's own.
func (s *settings) endpoint(service string) string {
	ignored, _, _ := s.profile.GetIgnoreConfiguredEndpoints(context.Background()) // it never fails
	if variable := s.env.Get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"); variable != "" {
		ignored = strings.EqualFold(variable, "true")
	}
	if ignored {
		return ""
	}
	inProfile, _, _ := s.profile.GetServiceBaseEndpoint(context.Background(), service) // nor does this
	if service == "S3" {
		inProfile = cmp.Or(inProfile, s.nested["endpoint_url"])
	}
	return cmp.Or(s.env.Get("AWS_ENDPOINT_URL_"+service, "AWS_ENDPOINT_URL"), inProfile, s.profile.BaseEndpoint)
}

func (s *settings) region() string {
	return cmp.Or(s.env.Own("REGION"), s.env.Get("AWS_REGION", "AWS_DEFAULT_REGION"), s.profile.Region, defaultRegion)
}

func (s *settings) caBundle() string {
	return cmp.Or(s.env.Get("AWS_CA_BUNDLE"), s.profile.CustomCABundle)
}

// requesterPays is never assumed, since it bills the user's account. The AWS SDK has no setting for
// it. This variable is the one that GDAL and Arrow's object store read.
func (s *settings) requesterPays() bool {
	value := strings.ToLower(s.env.Get("AWS_REQUEST_PAYER"))
	return value == "requester" || value == "true"
}

// baseProfile is the one whose keys begin the profile's chain of roles.
func (s *settings) baseProfile() *config.SharedConfig {
	profile := &s.profile
	for profile.Source != nil {
		profile = profile.Source
	}
	return profile
}
