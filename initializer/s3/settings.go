package s3

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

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
