package s3

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"gopkg.in/ini.v1"

	"handcar/initializer/source"
)

// settings are Kubeflow's keys, then the AWS variables, then the profile in the AWS files.
type settings struct {
	env source.Env
	// sections holds both files' keys under the config file's section names, such as "profile work".
	// A nested key is joined to its parent by a dot.
	sections map[string]map[string]string
	// profileName is the profile in use.
	profileName string
}

// fileKey, which no file can set, names the file in which a profile asks for SSO or a credential_process.
const fileKey = "\n"

func loadSettings(env source.Env) (*settings, error) {
	named := env.Get("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
	s := &settings{env, map[string]map[string]string{}, cmp.Or(named, "default")}
	dir := filepath.Join(os.Getenv("HOME"), ".aws")
	config := cmp.Or(env.Get("AWS_CONFIG_FILE"), filepath.Join(dir, "config"))
	keys := cmp.Or(env.Get("AWS_SHARED_CREDENTIALS_FILE"), filepath.Join(dir, "credentials"))
	if err := cmp.Or(s.load(config, ""), s.load(keys, "profile ")); err != nil {
		return nil, err
	}
	if named != "" && s.profile(named) == nil {
		return nil, fmt.Errorf("AWS_PROFILE is %q, which is in neither %s nor %s; add it or unset the variable", named, config, keys)
	}
	return s, nil
}

func (s *settings) load(path, prefix string) error {
	file, err := ini.LoadSources(ini.LoadOptions{Loose: true, AllowNestedValues: true, SpaceBeforeInlineComment: true}, path)
	if err != nil {
		// The parser's message would quote the line, which may hold a key.
		return fmt.Errorf("%s cannot be read as an INI file; check it with `aws configure list`", path)
	}
	for _, section := range file.Sections() {
		name := prefix + strings.Join(strings.Fields(section.Name()), " ")
		if name == "default" {
			name = "profile default"
		}
		if s.sections[name] == nil {
			s.sections[name] = map[string]string{}
		}
		values := s.sections[name]
		for _, key := range section.Keys() {
			values[strings.ToLower(key.Name())] = key.Value()
			for _, line := range key.NestedValues() {
				nested, value, _ := strings.Cut(line, "=")
				values[key.Name()+"."+strings.TrimSpace(nested)] = strings.TrimSpace(value)
			}
			if key.Name() == "credential_process" || key.Name() == "sso_role_name" {
				values[fileKey] = path
			}
		}
	}
	return nil
}

func (s *settings) profile(name string) map[string]string { return s.sections["profile "+name] }

// endpoint returns the user's address for a service, "s3" or "sts", or "" for AWS's own.
func (s *settings) endpoint(service string) string {
	profile := s.profile(s.profileName)
	return cmp.Or(
		s.env.Get("AWS_ENDPOINT_URL_"+strings.ToUpper(service), "AWS_ENDPOINT_URL"),
		s.sections["services "+profile["services"]][service+".endpoint_url"],
		profile[service+".endpoint_url"], profile["endpoint_url"])
}

func (s *settings) region() string {
	return cmp.Or(s.env.Own("REGION"), s.env.Get("AWS_REGION", "AWS_DEFAULT_REGION"), s.profile(s.profileName)["region"], defaultRegion)
}

// identity finds whom to sign as. It is empty for anonymous access. sts is where roles are assumed.
func (s *settings) identity(fetching *credentials.CredContext, sts, region string) (credentials.Value, error) {
	f := finder{s, fetching, sts, region}
	value, err := f.fromVariables()
	if err == nil && value.AccessKeyID == "" {
		value, err = f.fromProfile(s.profileName, 0)
	}
	if err == nil && value.AccessKeyID == "" && s.asksForHostIdentity() {
		value, err = f.fromHost()
	}
	if role := s.env.Own("ROLE_ARN"); err == nil && role != "" {
		return f.assume(value, map[string]string{"role_arn": role})
	}
	return value, err
}

// asksForHostIdentity reports whether the user or the platform has named an identity of this machine.
func (s *settings) asksForHostIdentity() bool {
	return strings.EqualFold(s.env.Get("AWS_EC2_METADATA_DISABLED"), "false") || webIdentity() || containerIdentity()
}

// These two read the process's own environment, as the provider does. It would otherwise find nothing
// there, and go on to the instance metadata service.
func webIdentity() bool { return os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "" }

func containerIdentity() bool {
	return os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") != "" || os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != ""
}

type finder struct {
	*settings
	fetching    *credentials.CredContext
	sts, region string
}

// fromVariables takes a key and its secret from one place, never half from each.
func (f finder) fromVariables() (credentials.Value, error) {
	shell := source.Env(nil).Get
	for _, from := range []struct {
		prefix string
		get    func(string) string
	}{{"", f.env.Own}, {"AWS_", f.env.Own}, {"AWS_", func(name string) string { return shell(name) }}} {
		id, secret := from.prefix+"ACCESS_KEY_ID", from.prefix+"SECRET_ACCESS_KEY"
		value := credentials.Value{AccessKeyID: from.get(id), SecretAccessKey: from.get(secret), SessionToken: from.get(from.prefix + "SESSION_TOKEN")}
		if (value.AccessKeyID == "") != (value.SecretAccessKey == "") {
			return value, fmt.Errorf("only one of %s and %s is set; set both", id, secret)
		}
		if value.AccessKeyID != "" {
			return value, nil
		}
	}
	return credentials.Value{}, nil
}

func (f finder) fromProfile(name string, depth int) (value credentials.Value, err error) {
	const longestChain = 8
	profile := f.profile(name)
	switch parent, from := profile["source_profile"], profile["credential_source"]; {
	case depth > longestChain:
		return value, fmt.Errorf("the source_profile of %q leads round in a circle", name)
	case parent != "" && parent != name:
		value, err = f.fromProfile(parent, depth+1)
	case from == "Ec2InstanceMetadata", from == "EcsContainer" && containerIdentity():
		value, err = f.fromHost()
	case profile["aws_access_key_id"] != "":
		value = credentials.Value{
			AccessKeyID: profile["aws_access_key_id"], SecretAccessKey: profile["aws_secret_access_key"], SessionToken: profile["aws_session_token"],
		}
		if value.SecretAccessKey == "" {
			err = fmt.Errorf("profile %q has no aws_secret_access_key; add it", name)
		}
	case profile[fileKey] != "":
		value, err = credentials.NewFileAWSCredentials(profile[fileKey], name).GetWithContext(f.fetching)
	}
	if err == nil && profile["role_arn"] != "" {
		return f.assume(value, profile)
	}
	return value, err
}

func (f finder) fromHost() (credentials.Value, error) {
	endpoint := f.env.Get("AWS_EC2_METADATA_SERVICE_ENDPOINT")
	if webIdentity() {
		endpoint = f.sts
	} else if containerIdentity() {
		endpoint = ""
	}
	return credentials.NewIAM(endpoint).GetWithContext(f.fetching)
}

func (f finder) assume(base credentials.Value, profile map[string]string) (credentials.Value, error) {
	role, err := credentials.NewSTSAssumeRole(f.sts, credentials.STSAssumeRoleOptions{
		AccessKey: base.AccessKeyID, SecretKey: base.SecretAccessKey, SessionToken: base.SessionToken, Location: f.region,
		RoleARN: profile["role_arn"], ExternalID: profile["external_id"], RoleSessionName: cmp.Or(profile["role_session_name"], "handcar"),
	})
	if err != nil {
		err = errors.New("there are no keys to assume it with; set ACCESS_KEY_ID and SECRET_ACCESS_KEY, or AWS_PROFILE")
	} else {
		base, err = role.GetWithContext(f.fetching)
	}
	if err != nil {
		return base, fmt.Errorf("role %s: %w", profile["role_arn"], err)
	}
	return base, nil
}
