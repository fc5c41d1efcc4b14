package spec

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
)

const defaultRuntime = "python"

// Manifest is a Kubeflow TrainJob, and where each of its fields came from. As JSON it is the
// TrainJob alone.
type Manifest struct {
	trainer.TrainJob
	origin origin
	// eitherKind lets a runtime named by flag be namespaced or cluster-wide, until Resolve finds it.
	eitherKind bool
	// sweepTemplate is set on a sweep's trial.
	sweepTemplate json.RawMessage
}

// NewManifest returns the manifest of a Python script and its arguments or, with no script, of the
// command in args. All of them are taken literally.
func NewManifest(script string, args []string) *Manifest {
	m := &Manifest{eitherKind: true}
	m.APIVersion, m.Kind = trainerVersion, trainer.TrainJobKind
	m.Spec.RuntimeRef.Name = defaultRuntime
	m.annotate(noteGPUIfAny, "true")

	var command []string
	if script != "" {
		m.annotate(noteScript, script)
		command = []string{"python", script}
	} else if len(args) > 0 {
		n := programLength(args)
		command, args = args[:n], args[n:]
	}
	if command != nil {
		m.trainer().Command = literals(command)
		m.SetArgs(args)
	}
	return m
}

// SetArgs replaces the arguments that follow the script or command. They are taken literally.
func (m *Manifest) SetArgs(args []string) { m.trainer().Args = literals(args) }

// programLength counts the leading words of a command line that say what to run. SetArgs keeps them.
func programLength(words []string) int {
	if len(words) > 1 && isTune(words[:2]) && !slices.ContainsFunc(words, func(w string) bool { return strings.HasPrefix(w, "--config") }) {
		return 2
	}
	for i, word := range words {
		program := path.Base(word)
		interprets := strings.HasPrefix(program, "python") || program == "sh" || program == "bash"
		if interprets && i+2 < len(words) && (words[i+1] == "-m" || words[i+1] == "-c") {
			return i + 3
		}
		if isScript(word) {
			return i + 1
		}
	}
	return 1
}

func isScript(word string) bool { return path.Ext(word) == ".py" || path.Ext(word) == ".sh" }

func literals(words []string) []string {
	escaped := make([]string, len(words))
	for i, word := range words {
		escaped[i] = Literal(word)
	}
	return escaped
}

// trainer returns spec.trainer for writing.
func (m *Manifest) trainer() *trainer.Trainer { return ensure(&m.Spec.Trainer) }

// initializer returns the job's settings for a step, or nil. Both steps have the same fields.
func (m *Manifest) initializer(step string) *trainer.DatasetInitializer {
	both := valueOf(m.Spec.Initializer)
	if step == StepModel {
		return (*trainer.DatasetInitializer)(both.Model)
	}
	return both.Dataset
}

func initializerPath(step string) string {
	return "spec.initializer." + strings.TrimSuffix(step, "-initializer")
}

func ensure[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
