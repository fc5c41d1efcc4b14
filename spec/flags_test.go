package spec_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/spec"
)

func TestEveryFlagReachesTheJob(t *testing.T) {
	job := resolveScript(t, spec.Flags{
		Namespace: "ns", Name: "n", Runtime: "torch-distributed", Python: "3.10", BaseEnv: "env", Dataset: "$$(d)", Model: "hf://m",
		Nodes: "2", Procs: "3", GPUs: "0.5", CPUs: "1.5", Memory: "2GB", Deadline: "1.5d", Grace: "500ms", Retries: "4", Priority: "-5",
		ResumeArgs: `--from "a b" '$(X)' c\ d "" "\n\""`, Project: "p", With: []string{"a>1,<2"}, Requirements: []string{"r.txt"},
		IndexURLs: []string{"i", "j"}, FindLinks: []string{"w"}, Extras: []string{"x"}, Groups: []string{"g"}, Ignore: []string{"*.pt"},
		Env: []string{"A=1", "B=", "A=a=b,c"}, Labels: []string{"k=a,b"}, After: []string{"x", "other/y"}, Metrics: []string{"loss", `v=val (\S+)`},
		Offline: true, InPlace: true, Suspend: true,
	})
	assert.Equal(t, "torch-distributed", job.Runtime.Name)
	assert.Equal(t, spec.Job{
		ID: spec.ID{Namespace: "ns", Name: "n"}, Labels: map[string]string{"k": "a,b"}, Runtime: job.Runtime,
		Script: "train.py", Command: []string{"python", "train.py"}, ResumeArgs: []string{"--from", "a b", "$$(X)", "c d", "", `\n"`},
		Env: []spec.EnvVar{{Name: "A", Value: "a=b,c"}, {Name: "B"}},
		Python: spec.Python{
			Version: "3.10", With: []string{"a>1,<2"}, Requirements: []string{"r.txt"}, IndexURLs: []string{"i", "j"},
			FindLinks: []string{"w"}, Extras: []string{"x"}, Groups: []string{"g"}, BaseEnv: "env",
		},
		Dataset: &spec.Initializer{URI: "$$(d)", Ignore: []string{"*.pt"}}, Model: &spec.Initializer{URI: "hf://m", Ignore: []string{"*.pt"}},
		Nodes: 2, Procs: 3, Resources: spec.Resources{MilliCPU: 1500, Memory: 2e9, MemoryLimit: 2e9, MilliGPU: 500},
		Deadline: 36 * time.Hour, Grace: 500 * time.Millisecond, Retries: 4, Priority: -5, Suspend: true,
		After:   []spec.ID{{Namespace: "ns", Name: "x"}, {Namespace: "other", Name: "y"}},
		Metrics: []string{"loss", `v=val (\S+)`}, Project: "p", InPlace: true, Offline: true,
	}, job)
}

func TestOnlyAScriptThatStatesNoResourcesTakesAGPUIfAny(t *testing.T) {
	assert.Equal(t, spec.Resources{GPUIfAny: true}, resolveScript(t, spec.Flags{}).Resources)
	assert.Zero(t, resolveScript(t, spec.Flags{GPUs: "0"}).Resources)
	assert.False(t, resolveScript(t, spec.Flags{CPUs: "2"}).Resources.GPUIfAny)
	assert.Zero(t, resolveFile(t, cleanJob).Resources)
}

func TestMemoryTakesTheUnitsThatPeopleType(t *testing.T) {
	for text, want := range map[string]int64{"512Mi": 512 << 20, "512MiB": 512 << 20, "512mb": 512e6, "2G": 2e9, "2g": 2e9, "1.5 GiB": 3 << 29, "900KB": 9e5} {
		assert.Equal(t, want, resolveScript(t, spec.Flags{Memory: text}).Resources.MemoryLimit, text)
	}
}

func TestBadFlagsAreRefusedByName(t *testing.T) {
	for want, flags := range map[string]spec.Flags{
		`--name: "My_Job" cannot name a job`:          {Name: "My_Job"},
		`-n: "../x" cannot name a namespace`:          {Namespace: "../x"},
		`--runtime: no runtime "torch"`:               {Runtime: "torch"},
		`--nodes: "0" is not a whole number`:          {Nodes: "0"},
		`--procs: runtime "python" starts one`:        {Procs: "2"},
		`--memory: 512m is only 0.512 bytes`:          {Memory: "512m"},
		`--memory: 16 is only 16 bytes`:               {Memory: "16"},
		`--memory: "1,5G" is not an amount`:           {Memory: "1,5G"},
		`--memory: "G" is not an amount`:              {Memory: "G"},
		`--gpus: 1.5 is neither`:                      {GPUs: "1.5"},
		`--gpus: "0,1" is not a quantity`:             {GPUs: "0,1"},
		`--cpus: -1 is out of range`:                  {CPUs: "-1"},
		`--deadline: "soon" is not a time`:            {Deadline: "soon"},
		`--deadline: 0 leaves no time`:                {Deadline: "0"},
		`--grace: "-1s" is not a time`:                {Grace: "-1s"},
		`--retries: "-1"`:                             {Retries: "-1"},
		`--priority: "high"`:                          {Priority: "high"},
		`--resume-args: a ' quote is never closed`:    {ResumeArgs: "'a"},
		`HF_TOKEN="$HF_TOKEN" for your shell's`:       {Env: []string{"HF_TOKEN"}},
		`-e: "" cannot name a variable`:               {Env: []string{"=x"}},
		`-e: A: the value holds a NUL or bytes`:       {Env: []string{"A=\xff"}},
		`-l: "k" has no value`:                        {Labels: []string{"k"}},
		`-l: "a b" cannot name a label`:               {Labels: []string{"a b=c"}},
		`--with: "" is empty`:                         {With: []string{""}},
		`--ignore: the job fetches nothing`:           {Ignore: []string{"*.pt"}},
		`--after: a job cannot wait for itself`:       {Name: "a", After: []string{"a"}},
		`--metric: metric "m": "loss" has 0 groups`:   {Metrics: []string{"m=loss"}},
		`--metric: metric "m": error parsing regexp`:  {Metrics: []string{"m=("}},
		`--refresh: a job cannot refresh while offli`: {Offline: true, Refresh: true},
	} {
		_, err := try(spec.NewManifest("train.py", nil), flags, spec.Bundle{})
		requireInvalid(t, err, want)
	}
}

func stored(t require.TestingT, m *spec.Manifest) *spec.Manifest {
	data, err := json.Marshal(m)
	require.NoError(t, err)
	var back spec.Manifest
	require.NoError(t, json.Unmarshal(data, &back))
	return &back
}

func TestRerunOverridesTheStoredManifestAndKeepsItsRuntime(t *testing.T) {
	m := spec.NewManifest("", []string{"python", "-u", "train.py", "--lr", "1"})
	first, err := try(m, spec.Flags{
		Runtime: "custom", With: []string{"Scikit_Learn==1", "tqdm"}, Requirements: []string{"a.txt"}, Env: []string{"A=1", "B=2"}, Offline: true,
	}, read(t, customDoc("numNodes: 2", nodeStep(""))))
	require.NoError(t, err)

	m = stored(t, m)
	m.SetArgs([]string{"--lr", "$2"})
	require.NoError(t, spec.Flags{With: []string{"scikit-learn>=2"}, Requirements: []string{"b.txt"}, Env: []string{"A=3"}, Refresh: true}.Apply(m))
	job, err := spec.ResolveWith(m, first.Runtime, spec.Bundle{}.Over(nil))
	require.NoError(t, err)
	assert.Equal(t, []string{"python", "-u", "train.py", "--lr", "$$2"}, job.Command)
	assert.Equal(t, spec.Python{With: []string{"tqdm", "scikit-learn>=2"}, Requirements: []string{"b.txt"}}, job.Python)
	assert.Equal(t, []spec.EnvVar{{Name: "A", Value: "3"}, {Name: "B", Value: "2"}}, job.Env)
	assert.Equal(t, []any{2, false, true}, []any{job.Nodes, job.Offline, job.Refresh})
}

// awkwardText is made of what YAML, JSON, shells and Kubernetes' expansion treat specially.
func awkwardText(extra ...string) *rapid.Generator[string] {
	parts := append(extra, "$", "$$", "$(A)", "(", ")", "a", " ", "\t", ",", ": ", " #", "'", `"`, `\`, "-", "---", "~", "null", "no", "<<", "=",
		"1.10", "0755", "1e3", "!", "&", "*", "{", "[", "|", "é", "😀", "\x7f", "\u0085", "\u00a0", "\u2028", "\ufeff")
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 0, 5), func(parts []string) string { return strings.Join(parts, "") })
}

func TestDryRunAndStoredManifestsGiveTheSameJobWithLiteralValues(t *testing.T) {
	objects := read(t, runtimeDoc(spec.KindRuntime, "name: own", "jax: {}", nodeStep("args: [from-runtime]")))
	rapid.Check(t, func(t *rapid.T) {
		maybe := func(values ...string) string { return rapid.SampledFrom(append(values, "")).Draw(t, "flag") }
		list := func() []string {
			return rapid.SliceOfN(rapid.Map(awkwardText(), func(s string) string { return s + "x" }), 0, 2).Draw(t, "list")
		}
		text := awkwardText("\n", "\r")
		script, args, value := maybe("$(A) b.py"), rapid.SliceOfN(text, 0, 4).Draw(t, "args"), text.Draw(t, "value")
		want := append([]string{"python", script}, args...)
		if script == "" {
			args = append([]string{"echo"}, args...)
			want = args
		}
		flags := spec.Flags{
			Name: maybe("no"), Runtime: maybe("own", "torch-distributed"), Python: maybe("3.10"), BaseEnv: text.Draw(t, "env"), Dataset: "d" + value,
			Model: maybe("hf://a/b"), Nodes: maybe("2"), Procs: maybe("1"), GPUs: maybe("0", "0.25", "2"), CPUs: maybe("0.1", "1000"),
			Memory: maybe("1.1Gi", "2GB"), Deadline: maybe("90", "1500ms"), Grace: maybe("0", "1m"), Retries: maybe("3"), Priority: maybe("-1"),
			ResumeArgs: maybe("--a '$b'"), Project: maybe("."), With: list(), Requirements: list(), IndexURLs: list(), FindLinks: list(),
			Extras: list(), Groups: list(), Ignore: list(), Env: []string{"A=1", "B=" + value}, Labels: []string{"on=" + maybe("1.0", "~")},
			After: strings.Fields(maybe("a b/c")), Metrics: strings.Fields(maybe("loss v=(.)")),
			Offline: maybe("y") != "", InPlace: maybe("y") != "", Suspend: maybe("y") != "",
		}
		m := spec.NewManifest(script, args)
		job, err := try(m, flags, objects)
		require.NoError(t, err)
		env, command := spec.Expand(job.Env, job.Command)
		require.Equal(t, want, command)
		require.Equal(t, []string{value, flags.Dataset}, []string{env[1].Value, job.Dataset.URI})

		printed, err := m.YAML()
		require.NoError(t, err)
		for _, copied := range []*spec.Manifest{read(t, string(printed)).Jobs[0], stored(t, m)} {
			again, err := spec.Resolve(copied, objects.Over(nil))
			require.NoError(t, err)
			require.Equal(t, job, again, "%s", printed)
		}
	})
}

func TestGeneratedNamesAreValidAndRecognisable(t *testing.T) {
	assert.Regexp(t, `^fine-tune-[0-9a-f]{4}$`, spec.NewManifest("src/Fine_Tune.py", nil).GenerateName(0))
	assert.Regexp(t, `^train-`, spec.NewManifest("", []string{"torchrun", "train.py"}).GenerateName(0))
	assert.Regexp(t, `^exp-[0-9a-f]{4}$`, read(t, strings.Replace(cleanJob, "name: job", "generateName: exp-", 1)).Jobs[0].GenerateName(0))
	rapid.Check(t, func(t *rapid.T) {
		script := strings.Repeat(rapid.String().Draw(t, "script"), rapid.IntRange(1, 40).Draw(t, "times"))
		require.NoError(t, spec.ValidateID(spec.ID{Namespace: "default", Name: spec.NewManifest(script, nil).GenerateName(0)}))
	})
}

func withDefaults(t *testing.T, flags spec.Flags, content string) (spec.Flags, string, error) {
	path := filepath.Join(t.TempDir(), "pyproject.toml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	flags, err := flags.WithProjectDefaults(path)
	return flags, filepath.Dir(path), err
}

func TestProjectDefaultsYieldToFlagsAndManifests(t *testing.T) {
	flags, dir, err := withDefaults(t, spec.Flags{Retries: "1", With: []string{"numpy>2"}, Env: []string{"A=flag"}}, "\ufeff[tool.handcar]\r\n"+`
runtime = "jax-distributed"
nodes = 2
gpus = 0.5
retries = 5
dataset = "data"
model = "hf://a/b"
with = ["numpy<2", "./lib"]
requirements = "r.txt"
env = { A = "default", B = 1 }
offline = true`)
	require.NoError(t, err)

	job := resolveScript(t, flags)
	assert.Equal(t, []any{"jax-distributed", 2, int64(500), 1, true}, []any{job.Runtime.Name, job.Nodes, job.Resources.MilliGPU, job.Retries, job.Offline})
	assert.Equal(t, []string{dir + "/data", "hf://a/b"}, []string{job.Dataset.URI, job.Model.URI})
	assert.Equal(t, spec.Python{With: []string{dir + "/lib", "numpy>2"}, Requirements: []string{dir + "/r.txt"}}, job.Python)
	assert.Equal(t, []spec.EnvVar{{Name: "A", Value: "flag"}, {Name: "B", Value: "1"}}, job.Env)

	job, err = tryFile(trainerDoc("python", "numNodes: 3, resourcesPerNode: {limits: {amd.com/gpu: 1}}"), flags)
	require.NoError(t, err)
	assert.Equal(t, []any{"python", 3, int64(1000)}, []any{job.Runtime.Name, job.Nodes, job.Resources.MilliGPU})

	flags.Runtime = "torch-distributed"
	assert.Equal(t, "torch-distributed", resolveScript(t, flags).Runtime.Name)
}

func TestProjectsWithoutDefaultsChangeNothing(t *testing.T) {
	flags, dir, err := withDefaults(t, spec.Flags{}, "[project]\ndependencies = ['handcar']")
	require.NoError(t, err)
	flags, err = flags.WithProjectDefaults(filepath.Join(dir, "missing.toml"))
	require.NoError(t, err)
	assert.Equal(t, resolveScript(t, spec.Flags{}), resolveScript(t, flags))
}

func TestBadProjectDefaultsNameTheFile(t *testing.T) {
	for content, want := range map[string]string{
		`extras = ["a"]`: `pyproject.toml: tool.handcar.extras: not a project default; did you mean "extra"?`,
		`python = 3.10`:  "tool.handcar.python: put the number in quotes",
		`nodes = [1]`:    "tool.handcar.nodes: expected text or a number",
		`nodes = `:       "pyproject.toml: toml: line 2",
		`retries = "x"`:  "pyproject.toml: [tool.handcar] default for --retries",
	} {
		flags, _, err := withDefaults(t, spec.Flags{}, "[tool.handcar]\n"+content)
		if err == nil {
			_, err = try(spec.NewManifest("train.py", nil), flags, spec.Bundle{})
		}
		requireInvalid(t, err, want)
	}
}
