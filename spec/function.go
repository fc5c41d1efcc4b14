package spec

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// checkFunction makes sure that the runtime takes functions, and that the command names a file for the source.
func (r *resolver) checkFunction() error {
	job := &r.job
	if job.Function == "" {
		return nil
	}
	if job.Script != "" {
		return r.m.origin.invalid(notePath(noteFunction), "a job runs a function or a script; remove this annotation or %s", noteScript)
	}
	if job.Runtime.Framework == "torchtune" {
		return r.m.origin.invalid("spec.runtimeRef.name", "CustomTrainer can't be used with %s, which is for BuiltinTrainer; run a function on a runtime such as torch-distributed", job.Runtime.Name)
	}
	if c := job.Command; len(c) < 2 || c[0] != "python" || path.Ext(c[1]) != ".py" || strings.ContainsAny(c[1], "/$") {
		return r.m.origin.invalid(notePath(noteFunction), "the command must start with python and a plain file name for this source, such as [python, function.py]")
	}
	return nil
}

// sdkInstallation matches the part of the Kubeflow SDK's bash script that calls pip, up to the
// function. Its groups are the packages and pip's index options, both quoted for a shell.
var sdkInstallation = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\A\s*if ! \[ -x "\$\(command -v pip\)" \]; then\n.*ensurepip.*\nfi\n+` +
		`PACKAGES=\((.*)\)\nPIP_OPTS=\((.*)\)\nLOG_FILE=".*"\nrm -f "\$LOG_FILE"\n+` +
		`if PIP_.*\n(?:(?:    |elif PIP_|else).*\n)+fi\n+(read -r -d '' SCRIPT << EOM\n)`)
})

// liftSDKPackages moves the packages that the SDK's script would install on every run into the
// job's virtualenv, which is cached and locked. A request that only pip can read stays in the script.
func (r *resolver) liftSDKPackages() error {
	job := &r.job
	i := slices.IndexFunc(job.Command, func(word string) bool { return strings.Contains(word, "\nPIP_OPTS=(") })
	if i < 0 {
		return nil
	}
	script := job.Command[i]
	at := sdkInstallation().FindStringSubmatchIndex(script)
	if at == nil {
		return nil
	}
	packages, _ := splitWords(script[at[2]:at[3]]) // what cannot be split is left to bash
	options, _ := splitWords(script[at[4]:at[5]])
	indexes := slices.DeleteFunc(options, func(word string) bool { return word == "--index-url" || word == "--extra-index-url" })
	configuresPip := slices.ContainsFunc(job.Env, func(v EnvVar) bool { return strings.HasPrefix(v.Name, "PIP_") })
	if len(packages) == 0 || configuresPip || slices.ContainsFunc(slices.Concat(packages, indexes), needsPip) {
		return nil
	}
	job.Command[i] = script[at[6]:]
	// A flag or annotation for the same package has the last word.
	packages = slices.DeleteFunc(packages, func(a string) bool {
		return slices.ContainsFunc(job.Python.With, func(b string) bool { return packageName(a) == packageName(b) })
	})
	job.Python.With = append(packages, job.Python.With...)
	job.Python.SDKIndexURLs = indexes
	return nil
}

// needsPip reports whether a word is an option, a variable, or a path that only the running job has.
func needsPip(word string) bool {
	return strings.HasPrefix(word, "-") || strings.Contains(word, "$") || strings.Contains(word, "/workspace")
}

// SubmittersCredentials returns a function's credentials, which the script or notebook that submitted it may spell out.
func SubmittersCredentials(job Job) []string {
	if job.Function == "" {
		return nil
	}
	return NewRedactor(job, nil).Known.Values()
}
