package kube

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"handcar/initializer"
	"handcar/runner/launch"
	"handcar/runner/prepare"
	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store/files"
)

// container gathers one step's variables and words. Each that holds a credential goes to the Secret,
// and a reference takes its place.
type container struct {
	*builder
	step string
	env  []corev1.EnvVar
	// known is what $(VAR) can refer to.
	known []spec.EnvVar
}

func (b *builder) newContainer(step string) *container {
	c := &container{builder: b, step: step}
	c.setLiteral("HANDCAR_JOB", b.Job.Name)
	c.setLiteral("HANDCAR_DATASET", workspace+"/dataset")
	c.setLiteral("HANDCAR_MODEL", workspace+"/model")
	c.setLiteral("HANDCAR_OUTPUT", outputDir)
	c.setLiteral("HANDCAR_METRICS", workspace+"/metrics.jsonl")
	return c
}

func (c *container) has(name string) bool {
	return slices.ContainsFunc(c.env, func(v corev1.EnvVar) bool { return v.Name == name })
}

func (c *container) setLiteral(name, value string) {
	c.set(spec.EnvVar{Name: name, Value: spec.Literal(value)})
}

// set adds a variable, unless the container has it already.
func (c *container) set(v spec.EnvVar) {
	if c.has(v.Name) {
		return
	}
	if v.Secret || secret.IsCredential(v.Name, v.Value) || c.reveals(v.Value) {
		c.hide(v)
		return
	}
	c.known = append(c.known, v)
	c.env = append(c.env, corev1.EnvVar{Name: v.Name, Value: v.Value})
}

// hide adds a variable whose value stands in the Secret.
func (c *container) hide(v spec.EnvVar) {
	c.known = append(c.known, v)
	expanded, _ := spec.Expand(c.known, nil)
	key := c.step + "." + strings.Map(keyRune, v.Name)
	for c.credentials[key] != nil {
		key += "_"
	}
	c.credentials[key] = []byte(expanded[len(expanded)-1].Value)
	c.env = append(c.env, corev1.EnvVar{Name: v.Name, ValueFrom: &corev1.EnvVarSource{
		SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: partName(c.Job.Name)}, Key: key},
	}})
}

// keyRune keeps to what a Secret's key may hold.
func keyRune(r rune) rune {
	if strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-", r) {
		return r
	}
	return '_'
}

func (b *builder) reveals(text string) bool { return b.redactor.String(text) != text }

// masked returns a command without its credentials, even those that only the flag before them marks.
func masked(redactor *spec.Redactor, command []string) (words []string) {
	data, _ := redactor.JSON(command) // strings always encode
	_ = json.Unmarshal(data, &words)
	return words
}

// declare adds the job's own variables. asWritten holds them as the manifests gave them, since a
// pod's fields were resolved for this machine.
func (c *container) declare(env []spec.EnvVar, asWritten []corev1.EnvVar) {
	written := map[string]corev1.EnvVar{}
	for _, v := range asWritten {
		written[v.Name] = v
	}
	for _, v := range env {
		if source := written[v.Name].ValueFrom; source != nil && source.FieldRef != nil {
			c.env = append(c.env, written[v.Name])
			continue
		}
		if v.Name == "PYTHONPATH" {
			v.Value = strings.ReplaceAll(v.Value+":", spec.Literal(c.Code.Root)+":", codeDir+":")
			v.Value = strings.ReplaceAll(strings.TrimSuffix(v.Value, ":"), spec.Literal(c.Code.Root)+"/", codeDir+"/")
		}
		c.set(v)
	}
}

// startsThroughNode adds what node.py needs, and returns its arguments.
func (c *container) startsThroughNode(command []string) (args []string) {
	for _, name := range slices.Sorted(maps.Keys(c.pip)) {
		c.setLiteral(name, c.pip[name])
	}
	c.env = append(c.env, corev1.EnvVar{Name: "HANDCAR_RESTARTS", ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + restartsKey + "']"},
	}})
	for i, shown := range masked(c.redactor, command) {
		word := c.inCode(command[i])
		if shown != command[i] {
			name := fmt.Sprintf("HANDCAR_WORD_%d", i)
			c.hide(spec.EnvVar{Name: name, Value: word})
			word = "$(" + name + ")"
		}
		args = append(args, word)
	}
	return args
}

// inCode points a word that is the full path of one of the project's files at the nodes' copy.
func (b *builder) inCode(word string) string {
	_, plain := spec.Expand(nil, []string{word})
	rel, err := filepath.Rel(b.Code.Root, plain[0])
	if err == nil && slices.ContainsFunc(b.tree, func(file files.File) bool { return file.Path == rel }) {
		return spec.Literal(path.Join(codeDir, rel))
	}
	return word
}

// trainerContainer returns the nodes' variables and arguments.
func (b *builder) trainerContainer(asWritten []corev1.EnvVar) ([]corev1.EnvVar, []string) {
	c := b.newContainer(nodeName)
	c.declare(b.Job.Env, asWritten)
	if b.Job.Function != "" {
		c.setLiteral("HANDCAR_FUNCTION", b.Job.Function)
	}
	if len(b.Job.ResumeArgs) > 0 {
		_, words := spec.Expand(nil, b.Job.ResumeArgs)
		list, _ := json.Marshal(words) // strings always encode
		add := c.set
		if !slices.Equal(masked(b.redactor, words), words) {
			add = c.hide
		}
		add(spec.EnvVar{Name: "HANDCAR_RESUME_ARGS", Value: spec.Literal(string(list))})
	}
	args := c.startsThroughNode(b.launched())
	return c.env, args
}

// launched puts torch's launcher before a command that is one worker, which the supervisor stands in for locally.
func (b *builder) launched() []string {
	command := launch.IsolateInPod(b.Job.Command)
	if b.Job.Runtime.Policy != spec.PolicyTorch {
		return command
	}
	rest, isWorker := command[1:], launch.IsWorker(command, b.Job.Procs)
	// Without --, torchrun would take a script's --n or --log for the start of one of its own flags.
	switch {
	case path.Ext(command[0]) == ".py":
		return slices.Concat([]string{"torchrun", "--"}, command)
	case isWorker && rest[0] == "-m":
		return slices.Concat([]string{"torchrun", "--module", "--"}, rest[1:])
	case isWorker && strings.HasPrefix(rest[0], "-"): // torchrun has no way to pass on Python's own flags
		return slices.Concat([]string{"torchrun", "--no-python", "--"}, command)
	case isWorker:
		return slices.Concat([]string{"torchrun", "--"}, rest)
	case command[0] == "tune" && len(rest) > 1 && strings.HasSuffix(rest[1], "_distributed"):
		// torchtune goes through torchrun only when a flag precedes the recipe.
		return slices.Concat(command[:2], []string{"--rdzv_endpoint=$(PET_MASTER_ADDR):$(PET_MASTER_PORT)"}, rest[1:])
	}
	return command
}

// initializerContainer returns a step's variables, and the arguments of node.py if it has a command of its own.
func (b *builder) initializerContainer(step string, init spec.Initializer, asWritten []corev1.EnvVar) ([]corev1.EnvVar, []string) {
	c := b.newContainer(step)
	c.declare(init.Env, asWritten)
	if init.URI != "" {
		c.setLiteral(storageURI, init.URI)
	}
	if len(init.Command) > 0 {
		if len(init.Ignore) > 0 {
			c.setLiteral("IGNORE_PATTERNS", strings.Join(init.Ignore, ","))
		}
		c.setLiteral("HANDCAR_FILLS", path.Join(workspace, string(prepare.KindOf(step))))
		args := c.startsThroughNode(init.Command)
		return c.env, args
	}
	// The shell's settings steer a local fetch. Here the job's declared ones do.
	var unsent []string
	declared, _ := spec.Expand(b.Job.Env, nil)
	scheme, _ := initializer.SchemeOf(init.URI)
	for _, name := range scheme.ClusterSettings {
		if i := slices.IndexFunc(declared, func(v spec.EnvVar) bool { return v.Name == name }); i >= 0 {
			v := declared[i]
			if !v.Secret {
				v.Value = spec.Literal(v.Value)
			}
			c.set(v)
		} else if !c.has(name) && slices.ContainsFunc(b.Environ, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }) {
			unsent = append(unsent, name)
		}
	}
	if len(unsent) > 0 {
		b.notice("this shell's variables stay here, so the %s is fetched without %s; send one with -e NAME=VALUE", prepare.KindOf(step), strings.Join(unsent, ", "))
	}
	return c.env, nil
}

// splitRequirements keeps an address with a login out of the ConfigMap. pip fills in ${NAME} itself.
func (b *builder) splitRequirements() {
	b.pip = map[string]string{}
	maps.Copy(b.pip, b.Packages.Pip)
	for i, line := range b.Packages.Requirements {
		if b.reveals(line) {
			name := fmt.Sprintf("HANDCAR_REQUIREMENT_%d", i)
			b.pip[name], line = line, "${"+name+"}"
		}
		b.requirements += line + "\n"
	}
}
