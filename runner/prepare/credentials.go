package prepare

import (
	"slices"
	"strings"

	"handcar/spec"
	"handcar/spec/secret"
)

// renewsCredential reports whether a rerun takes a variable from today's shell in place of the recorded value.
// A setting that only might be a credential is replayed: a stale key fails aloud, but another setting does not.
func renewsCredential(name, recorded, today string) bool {
	return secret.Expires(name, today) && (recorded == "" || secret.IsCredential(name, recorded))
}

// restoreCredentials takes the variables that an export withheld from the shell. A credential that the shell
// lacks stays unset. Any other withheld value may have decided the result, so the job is refused.
func (j *Job) restoreCredentials(job *spec.Job) error {
	shell := spec.ParseEnviron(j.Config.Environ)
	var unset, needed []string
	restore := func(env []spec.EnvVar) (restored []spec.EnvVar) {
		for _, variable := range env {
			value, isSet := shell[variable.Name]
			switch {
			case !strings.Contains(variable.Value, secret.Withheld):
				restored = append(restored, variable)
			case isSet:
				restored = append(restored, spec.EnvVar{Name: variable.Name, Value: value, Secret: true})
			case variable.Secret || secret.NamesCredential(variable.Name):
				unset = append(unset, variable.Name)
			default:
				needed = append(needed, variable.Name)
			}
		}
		return restored
	}
	job.Env = restore(job.Env)
	for _, init := range []*spec.Initializer{job.Dataset, job.Model} {
		if init != nil {
			init.Env = restore(init.Env)
		}
	}
	if len(needed) > 0 {
		return spec.Invalid("the export withheld the value of %s, which may decide what the job does; set it in this shell, or give -e %s=VALUE",
			strings.Join(needed, ", "), needed[0])
	}
	if len(unset) > 0 {
		j.Notice("these credentials did not travel, and are not set in this shell: " + strings.Join(unset, ", "))
	}
	return nil
}

// checkCommandIsWhole refuses to hand a job secret.Withheld as if it were an argument.
func checkCommandIsWhole(job spec.Job) error {
	if slices.ContainsFunc(job.Command, func(word string) bool { return strings.Contains(word, secret.Withheld) }) {
		return spec.Invalid("the export withheld a credential in the command, %s; give the arguments anew after --", strings.Join(job.Command, " "))
	}
	return nil
}
