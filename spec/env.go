package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const trainerEnvPath = "spec.trainer.env"

// checkEnv refuses a list of variables whose names or sources cannot work here.
func checkEnv(o origin, path string, env []corev1.EnvVar) error {
	seen := map[string]bool{}
	for i, v := range env {
		at, sources := itemPath(path, i), otherFields("", v.ValueFrom)
		switch name, _, _ := strings.Cut(v.Name, "="); { // what follows = may be a credential
		case len(validation.IsRelaxedEnvVarName(v.Name)) > 0 || strings.Contains(v.Name, " "):
			return o.invalid(at+".name", "%q cannot name a variable; use ASCII without spaces or =, and give the value apart", name)
		case seen[v.Name]:
			return o.invalid(at+".name", "%s is set twice; keep one", name)
		case checkText(v.Value) != nil:
			return o.invalid(at+".value", "%s: %v", name, checkText(v.Value))
		case v.ValueFrom == nil:
		case v.Value != "" || len(sources) != 1:
			return o.invalid(at, "%s needs either a value or one source in valueFrom", name)
		case v.ValueFrom.FieldRef == nil && v.ValueFrom.SecretKeyRef == nil:
			return o.invalid(at+".valueFrom."+sources[0], "needs a cluster; give %s a value or a secretKeyRef", name)
		}
		seen[v.Name] = true
	}
	return nil
}

func (s step) checkEnv(o origin) error {
	for i, source := range s.container.EnvFrom {
		if source.SecretRef == nil || source.ConfigMapRef != nil {
			return o.invalid(itemPath(s.path+".envFrom", i), "configMapRef needs a cluster; use a secretRef, or list the variables in env")
		}
	}
	return checkEnv(o, s.path+".env", s.container.Env)
}

// checkReserved refuses the trainer's variables that Handcar or the framework's launcher would overwrite.
func checkReserved(o origin, path string, env []corev1.EnvVar, policy Policy) error {
	reserved := map[Policy][]string{
		PolicyTorch:   {"PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT"},
		PolicyXGBoost: {"DMLC_TRACKER_URI", "DMLC_TRACKER_PORT", "DMLC_TASK_ID", "DMLC_NUM_WORKER"},
		PolicyMPI:     {"OMPI_MCA_orte_default_hostfile", "OMPI_MCA_orte_keep_fqdn_hostnames", "OMPI_MCA_orte_set_default_slots", "OMPI_MCA_plm_rsh_args"},
	}[policy]
	for i, v := range env {
		switch at := itemPath(path, i); v.Name {
		case "HANDCAR_DATASET", "HANDCAR_MODEL", "HANDCAR_OUTPUT", "HANDCAR_METRICS", "HANDCAR_JOB", "HANDCAR_ATTEMPT":
			return o.invalid(at, "Handcar sets %s; use another name", v.Name)
		case "CUDA_VISIBLE_DEVICES":
			if hidesAll := v.Value == "" || v.Value == "-1"; !hidesAll || v.ValueFrom != nil {
				return o.invalid(at, "Handcar sets %s to the GPUs that it assigns; use --gpus for how many, and export it in your shell for which", v.Name)
			}
		default:
			if slices.Contains(reserved, v.Name) {
				return o.invalid(at, "the %s policy sets %s; remove it, and set the number of nodes or processes instead", policy, v.Name)
			}
		}
	}
	return nil
}

func (r *resolver) resolveEnv() (err error) {
	o, env := r.m.origin, r.trainer.Env
	if err := checkEnv(o, trainerEnvPath, env); err != nil {
		return err
	}
	if err := checkReserved(o, trainerEnvPath, env, r.runtime.policy); err != nil {
		return err
	}
	r.job.Env, err = r.containerEnv(r.runtime.steps[roleTrainer], nil, trainerEnvPath, env)
	return err
}

// containerEnv returns a step's variables as Kubeflow orders them: whole Secrets first, then the
// runtime's variables, which the job's own replace in place or follow.
func (r *resolver) containerEnv(s step, jobSecrets []EnvVar, ownPath string, own []corev1.EnvVar) ([]EnvVar, error) {
	var fromSecrets, declared envList
	for i, source := range s.container.EnvFrom {
		vars, err := r.secretEnv(r.runtime.origin, itemPath(s.path+".envFrom", i), *source.SecretRef, source.Prefix)
		if err != nil {
			return nil, err
		}
		fromSecrets.set(vars...)
	}
	fromSecrets.set(jobSecrets...)

	for i, v := range s.container.Env {
		if slices.ContainsFunc(own, func(other corev1.EnvVar) bool { return other.Name == v.Name }) {
			declared.set(EnvVar{Name: v.Name}) // keeps the place, and needs no Secret
		} else if err := r.declare(&declared, r.runtime.origin, itemPath(s.path+".env", i), v); err != nil {
			return nil, err
		}
	}
	for i, v := range own {
		if err := r.declare(&declared, r.m.origin, itemPath(ownPath, i), v); err != nil {
			return nil, err
		}
	}
	unshadowed := slices.DeleteFunc(fromSecrets.vars, func(v EnvVar) bool { _, ok := declared.index[v.Name]; return ok })
	return slices.Concat(unshadowed, declared.vars), nil
}

// envList keeps variables in order, each name once.
type envList struct {
	vars  []EnvVar
	index map[string]int
}

func (l *envList) set(vars ...EnvVar) {
	if l.index == nil {
		l.index = map[string]int{}
	}
	for _, v := range vars {
		if i, ok := l.index[v.Name]; ok {
			l.vars[i] = v
		} else {
			l.index[v.Name], l.vars = len(l.vars), append(l.vars, v)
		}
	}
}

func (r *resolver) declare(list *envList, o origin, at string, v corev1.EnvVar) error {
	switch source := valueOf(v.ValueFrom); {
	case source.FieldRef != nil:
		value, ok := r.podField(source.FieldRef.FieldPath)
		if strings.Contains(source.FieldRef.FieldPath, "job-completion-index") {
			return o.invalid(at+".valueFrom.fieldRef", "the node's index is in JOB_COMPLETION_INDEX; use that in place of %s", v.Name)
		}
		if !ok {
			return o.invalid(at+".valueFrom.fieldRef", "%q has no value outside a cluster; give %s a value", source.FieldRef.FieldPath, v.Name)
		}
		list.set(EnvVar{Name: v.Name, Value: value})
	case source.SecretKeyRef != nil:
		ref, at := source.SecretKeyRef, at+".valueFrom.secretKeyRef"
		data, err := r.secretData(o, at, ref.Name, valueOf(ref.Optional))
		if err != nil {
			return err
		}
		if value, ok := data[ref.Key]; ok {
			list.set(EnvVar{Name: v.Name, Value: value, Secret: true})
			return checkSecretValue(o, at, ref.Key, value)
		}
		if !valueOf(ref.Optional) {
			return o.invalid(at+".key", "Secret %q has no key %q; %s", ref.Name, ref.Key, Suggest(ref.Key, slices.Collect(maps.Keys(data))))
		}
	default:
		list.set(EnvVar{Name: v.Name, Value: v.Value})
	}
	return nil
}

// podField answers a fieldRef, with the job standing in for the pod.
func (r *resolver) podField(path string) (value string, ok bool) {
	switch path {
	case "metadata.name", "metadata.labels['jobset.sigs.k8s.io/jobset-name']":
		return cmp.Or(r.job.Name, "$(HANDCAR_JOB)"), true
	case "metadata.namespace":
		return r.job.Namespace, true
	case "status.podIP", "status.hostIP":
		return "127.0.0.1", true
	case "spec.nodeName":
		return "localhost", true
	}
	return "", false
}

func (r *resolver) secretEnv(o origin, at string, ref corev1.SecretEnvSource, prefix string) ([]EnvVar, error) {
	data, err := r.secretData(o, at, ref.Name, valueOf(ref.Optional))
	if err != nil {
		return nil, err
	}
	var env []EnvVar
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if err := checkSecretValue(o, at, key, data[key]); err != nil {
			return nil, err
		}
		env = append(env, EnvVar{Name: prefix + key, Value: data[key], Secret: true})
	}
	return env, nil
}

func checkSecretValue(o origin, at, key, value string) error {
	if checkText(value) != nil {
		return o.invalid(at, "key %q of the Secret is not text, so it cannot be a variable; plain values belong in stringData", key)
	}
	return nil
}

func (r *resolver) secretData(o origin, at, name string, optional bool) (map[string]string, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, o.invalid(at+".name", "not a Secret's name; use lower-case letters, digits, dots and hyphens")
	}
	id := ID{r.job.Namespace, name}
	secret, found, err := r.catalog.Secret(id)
	if err != nil {
		return nil, fmt.Errorf("read Secret %s: %w", id, err)
	}
	if found && !slices.ContainsFunc(r.job.Secrets, func(read Secret) bool { return read.ID == id }) {
		r.job.Secrets = append(r.job.Secrets, secret)
	}
	if !found && !optional {
		return nil, o.invalid(at+".name", "there is no Secret %q in namespace %s; add it to the file, or store it with handcar apply -f", name, id.Namespace)
	}
	return secret.Data, nil
}
