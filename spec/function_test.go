package spec_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
	"handcar/spec/secret"
)

func functionDoc(source, command string) string {
	quoted, _ := json.Marshal(source) // a string always marshals
	return strings.Replace(jobDoc("name: python", "trainer: {command: "+command+"}"),
		"{name: job}", "{name: job, annotations: {handcar.dev/function: "+string(quoted)+"}}", 1)
}

func TestAFunctionNeedsAPlainFileNameInItsCommand(t *testing.T) {
	const source = "print('$$ $(HOME)')\n"
	assert.Equal(t, source, resolveFile(t, functionDoc(source, "[python, f.py]")).Function)
	for _, command := range []string{"[python]", "[bash, f.py]", "[python, ../f.py]", "[python, -c]"} {
		_, err := tryFile(functionDoc(source, command), spec.Flags{})
		requireInvalid(t, err, "a plain file name")
	}
}

func TestKeysInAFunctionAreWithheldAndOrdinaryValuesAreNot(t *testing.T) {
	const kept = "train(**{'pad_token': '<|reserved_special_0|>', 'text_key': 'question_and_answer'})\n"
	job := spec.Job{Function: `os.environ["HF_TOKEN"] = "hf_0123456789abcdef"` + "\n" + kept}
	assert.Equal(t, `os.environ["HF_TOKEN"] = "`+secret.Withheld+`"`+"\n"+kept, spec.NewRedactor(job, nil).String(job.Function))
}

func TestKeysInAGeneratedScriptAreWithheld(t *testing.T) {
	job := spec.Job{Command: []string{"bash", "-c", "read -r -d '' SCRIPT << EOM\ntrain(**{'hf_token': 'hf_0123456789abcdef'})\nEOM\n"}}
	assert.NotContains(t, spec.NewRedactor(job, nil).String(job.Command[2]), "hf_0123456789abcdef")
}

func TestATransientSecretServesItsFileAndIsNotAmongThoseToStore(t *testing.T) {
	secret := strings.Replace(secretDoc("keys", "A: b"), "{name: keys}", "{name: keys, annotations: {handcar.dev/transient: true}}", 1)
	file := secret + trainerDoc("python", "env: [{name: A, valueFrom: {secretKeyRef: {name: keys, key: A}}}]")
	assert.Empty(t, read(t, file).Secrets)
	require.Equal(t, []spec.EnvVar{{Name: "A", Value: "b", Secret: true}}, resolveFile(t, file).Env)

	_, err := spec.Read(strings.NewReader(secret), "job.yaml", "")
	requireInvalid(t, err, "no job to use it")
}
