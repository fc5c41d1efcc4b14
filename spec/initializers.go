package spec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The variables through which Kubeflow configures an initializer.
const (
	envStorageURI = "STORAGE_URI"
	envIgnore     = "IGNORE_PATTERNS"
)

func (r *resolver) resolveInitializers() (err error) {
	if r.job.Dataset, err = r.resolveInitializer(StepDataset); err != nil {
		return err
	}
	if r.job.Model, err = r.resolveInitializer(StepModel); err != nil {
		return err
	}
	if len(r.ignore) > 0 && r.job.Dataset == nil && r.job.Model == nil {
		return r.m.origin.invalid(notePath(noteIgnore), "the job fetches nothing to filter; add --dataset or --model, or drop the patterns")
	}
	return nil
}

// resolveInitializer returns nil when neither the job nor its runtime has work for the step.
func (r *resolver) resolveInitializer(name string) (*Initializer, error) {
	o, at, s := r.m.origin, initializerPath(name), r.runtime.steps[name]
	env, err := r.initializerEnv(name)
	if err != nil {
		return nil, err
	}
	result := &Initializer{Command: slices.Concat(s.container.Command, s.container.Args)}
	expanded, _ := Expand(env, nil)
	for _, v := range expanded {
		switch v.Name {
		case envStorageURI:
			result.URI = v.Value
		case envIgnore:
			result.Ignore = lines(strings.ReplaceAll(v.Value, ",", "\n"))
		}
	}
	for i, pattern := range result.Ignore {
		result.Ignore[i] = strings.TrimSpace(pattern)
	}
	switch {
	case result.URI != "" || result.Command != nil:
		result.Ignore = append(result.Ignore, r.ignore...)
		for _, v := range env {
			if v.Secret || v.Name != envStorageURI && v.Name != envIgnore {
				result.Env = append(result.Env, v)
			}
		}
		return result, nil
	case r.m.initializer(name) != nil:
		return nil, o.invalid(at+".storageUri", "missing, and runtime %q has no default; give a URI such as hf://org/name", r.job.Runtime.Name)
	}
	return nil, nil
}

// initializerEnv returns a step's variables, with the job's storageUri among them as on a cluster.
func (r *resolver) initializerEnv(name string) (env []EnvVar, err error) {
	o, at, own := r.m.origin, initializerPath(name), valueOf(r.m.initializer(name))
	if err := checkEnv(o, at+".env", own.Env); err != nil {
		return nil, err
	}
	var secrets []EnvVar
	if own.SecretRef != nil {
		if secrets, err = r.secretEnv(o, at+".secretRef", corev1.SecretEnvSource{LocalObjectReference: *own.SecretRef}, ""); err != nil {
			return nil, err
		}
	}
	if uri := valueOf(own.StorageUri); uri != "" {
		if slices.ContainsFunc(own.Env, isStorageURI) {
			return nil, o.invalid(at+".storageUri", "%s is also set in env; keep one", envStorageURI)
		}
		if err := checkText(uri); err != nil {
			return nil, o.invalid(at+".storageUri", "%v", err)
		}
		own.Env = append(slices.Clip(own.Env), corev1.EnvVar{Name: envStorageURI, Value: uri})
	}
	return r.containerEnv(r.runtime.steps[name], secrets, at+".env", own.Env)
}

func isStorageURI(v corev1.EnvVar) bool { return v.Name == envStorageURI }
