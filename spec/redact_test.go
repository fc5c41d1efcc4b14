package spec_test

import (
	"cmp"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
	"handcar/spec/secret"
)

func TestTextLosesCredentialsAndNothingElse(t *testing.T) {
	const w = secret.Withheld
	r := spec.NewRedactor(spec.Job{Model: &spec.Initializer{Env: []spec.EnvVar{{Name: "X", Value: "hunter2\n", Secret: true}}}},
		[]string{"A_TOKEN=hunter2-and-more", "USE_TOKEN=true", "SORT_KEY=length", "B_KEY=1", "HOME=/home/someone"})
	for text, want := range map[string]string{
		"hunter2 hunter2-and-more":                     w + " " + w,
		"get https://me:p@ss@host/simple failed":       "get https://me:" + w + "@host/simple failed",
		"p @ git+https://tok@host/r.git@v1":            "p @ git+https://" + w + "@host/r.git@v1",
		"https://tok:x-oauth-basic@host":               "https://" + w + "@host",
		"postgres://me:pw@host":                        "postgres://me:" + w + "@host",
		"https://h/f?X-Amz-Signature=a&v=2&sig=b#sha=": "https://h/f?X-Amz-Signature=" + w + "&v=2&sig=" + w + "#sha=",
	} {
		assert.Equal(t, want, r.String(text))
		assert.Equal(t, want, r.String(want))
	}
	const harmless = "true length 1 /home/someone hf://gpt2@main hf://a/b@v1 ssh://git@host/r https://host:8080/a@b?page=2"
	assert.Equal(t, harmless, r.String(harmless))
}

func redacted[T any](t *testing.T, r *spec.Redactor, value T) (back T) {
	data, err := r.JSON(value)
	require.NoError(t, err)
	assert.NotContains(t, string(data), "s3cr")
	require.NoError(t, json.Unmarshal(data, &back))
	return back
}

func TestStoredObjectsLoseCredentialsButKeepTheirIdentity(t *testing.T) {
	bundle := read(t, secretDoc("s", "PLAIN: s3cr1")+runtimeDoc(spec.KindClusterRuntime,
		`name: my-runtime, annotations: {kubectl.kubernetes.io/last-applied-configuration: s3cr2}`, "",
		nodeStep(`env: [{name: DB_PASSWORD, value: s3cr3}], envFrom: [{secretRef: {name: s}}]`)))
	m := spec.NewManifest("train.py", []string{"--key=s3cr$t-4444", "s3cr-from-shell"})
	job, err := try(m, spec.Flags{
		Name: "my-runtime", Runtime: "my-runtime", After: []string{"my-runtime-2"}, Memory: "1234567890", Env: []string{"API_KEY=s3cr$t-4444", "LR=0.1"},
		IndexURLs: []string{"https://me:s3cr5@host/simple"}, Dataset: "https://host/d?token=s3cr6",
	}, bundle)
	require.NoError(t, err)
	r := spec.NewRedactor(job, []string{"A_TOKEN=s3cr-from-shell", "B_TOKEN=my-runtime", "C_TOKEN=1234567890"})

	safe := redacted(t, r, job)
	assert.Equal(t, []any{job.ID, job.Runtime.ID, job.After, job.Resources}, []any{safe.ID, safe.Runtime.ID, safe.After, safe.Resources})
	assert.Equal(t, []string{"python", "train.py", "--key=" + secret.Withheld, secret.Withheld}, safe.Command)
	assert.Equal(t, []spec.EnvVar{
		{Name: "PLAIN", Value: secret.Withheld, Secret: true}, {Name: "DB_PASSWORD", Value: secret.Withheld},
		{Name: "API_KEY", Value: secret.Withheld}, {Name: "LR", Value: "0.1"},
	}, safe.Env)
	assert.Equal(t, map[string]string{"PLAIN": secret.Withheld}, redacted(t, r, bundle.Secrets[0]).Data)

	again, err := spec.ResolveWith(redacted(t, r, m), redacted(t, spec.NewRedactor(spec.Job{}, nil), job.Runtime), bundle.Over(nil))
	require.NoError(t, err)
	assert.Equal(t, []any{job.ID, job.After, job.Resources}, []any{again.ID, again.After, again.Resources})
}

func TestCredentialsTypedAsArgumentsAreWithheld(t *testing.T) {
	const key = "0a1b2c3d4e5f6a7b8c9d"
	for typed, want := range map[string]string{
		"--hf-token|abc|--lr|1":                        "--hf-token|*|--lr|1",
		"--api-key=api|--password|x":                   "--api-key=*|--password|*",
		"--password|two words|--secret|YQ==":           "--password|*|--secret|*",
		"--fast|wandb.api_key=k|HF_TOKEN=t":            "--fast|wandb.api_key=*|HF_TOKEN=*",
		"--openai_key|sk-" + key + "|--note|sk-" + key: "--openai_key|*|--note|*",
		"-c|cd a\nMY_SECRET=s t.py --token 'k'; ls":    "-c|cd a\nMY_SECRET=* t.py --token '*'; ls",

		"--eos_token|</s>|--pad-token=endoftext|--metric_key|eval_top5_accuracy|--ntoken|5": "",
		"--use_auth_token|data.txt|--token|--fast|--hf_token|True":                          "",
		`-c|t.py --token "$HF_TOKEN"|-c|x=1; token=next; HF_TOKEN=os.getenv("T")`:           "",
	} {
		job := spec.Job{Command: strings.Split(typed, "|")}
		masked := redacted(t, spec.NewRedactor(job, nil), job).Command
		assert.Equal(t, cmp.Or(strings.ReplaceAll(want, "*", secret.Withheld), typed), strings.Join(masked, "|"))
	}
}

func TestProvenanceKeepsItsPathsAndLosesWhatIsInURLs(t *testing.T) {
	r := spec.NewRedactor(spec.Job{}, []string{"DB_PASSWORD=resnet50_v2"})
	data, err := r.Provenance(map[string]string{"rel": "runs/resnet50_v2", "uri": "https://host/resnet50_v2/data"})
	require.NoError(t, err)
	assert.JSONEq(t, `{"rel": "runs/resnet50_v2", "uri": "https://host/`+secret.Withheld+`/data"}`, string(data))
}
