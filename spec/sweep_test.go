package spec_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/spec"
)

func sweepOver(command []string, f spec.SweepFlags, parameters ...string) (*spec.Sweep, error) {
	f.Parameters = parameters
	if f.Minimize+f.Maximize == "" {
		f.Minimize = "loss"
	}
	return spec.NewSweep("tune", spec.NewManifest("", command), f)
}

// trialsOf returns each trial's command and variables as its process would get them.
func trialsOf(t require.TestingT, s *spec.Sweep) (commands [][]string, variables []map[string]string) {
	for _, manifest := range s.Jobs {
		var declared []spec.EnvVar
		for _, variable := range manifest.Spec.Trainer.Env {
			declared = append(declared, spec.EnvVar{Name: variable.Name, Value: variable.Value})
		}
		env, command := spec.Expand(declared, slices.Concat(manifest.Spec.Trainer.Command, manifest.Spec.Trainer.Args))
		values := map[string]string{}
		for _, variable := range env {
			values[strings.TrimPrefix(variable.Name, "KUBEFLOW_TRAINER_OPT_")] = variable.Value
		}
		require.Equal(t, s.Name, manifest.Labels[spec.SweepLabel])
		commands, variables = append(commands, command), append(variables, values)
	}
	return commands, variables
}

func TestAGridTriesEveryCombinationInOrder(t *testing.T) {
	s, err := sweepOver([]string{"train"}, spec.SweepFlags{}, "lr=1e-4,0.10", "optim.n-layers=2..3")
	require.NoError(t, err)
	commands, variables := trialsOf(t, s)
	assert.Equal(t, [][]string{
		{"train", "--lr=1e-4", "--optim.n-layers=2"}, {"train", "--lr=1e-4", "--optim.n-layers=3"},
		{"train", "--lr=0.10", "--optim.n-layers=2"}, {"train", "--lr=0.10", "--optim.n-layers=3"},
	}, commands)
	assert.Equal(t, map[string]string{"LR": "0.10", "OPTIM_N_LAYERS": "3"}, variables[3])
	assert.Equal(t, "tune-4", s.Jobs[3].Name)
}

func TestParameterValuesArriveLiterally(t *testing.T) {
	s, err := sweepOver([]string{"train", "x={x}"}, spec.SweepFlags{}, `x=$(HOME),$$ a;b,[1,2],a\,b,../data,{y},精=度,:(,end`, "y=1")
	require.NoError(t, err)
	commands, variables := trialsOf(t, s)
	want := []string{"$(HOME)", "$$ a;b", "[1,2]", "a,b", "../data", "{y}", "精=度", ":(", "end"}
	require.Len(t, commands, len(want))
	for i, value := range want {
		assert.Equal(t, []string{"train", "x=" + value, "--y=1"}, commands[i])
		assert.Equal(t, value, variables[i]["X"])
	}
}

func TestATemplateTakesThePlaceOfTheFlagOnlyAsAWholeValue(t *testing.T) {
	for command, want := range map[string]string{
		"train|optim.lr={lr}":      "train|optim.lr=3",
		"train|--rate|{lr}":        "train|--rate|3",
		"train|--out=runs/{lr}":    "train|--out=runs/3|--lr=3",
		"train|dir=${lr}|{other}":  "train|dir=${lr}|{other}|--lr=3",
		"sh|-c|train {lr} | tee":   "sh|-c|train 3 | tee",
		"python|-c|print(f'{lr}')": "python|-c|print(f'{lr}')|--lr=3",
	} {
		s, err := sweepOver(strings.SplitN(command, "|", 3), spec.SweepFlags{}, "lr=3")
		require.NoError(t, err)
		commands, _ := trialsOf(t, s)
		assert.Equal(t, want, strings.Join(commands[0], "|"))
	}
	s, err := sweepOver([]string{"train", "conf/{lr}.yaml"}, spec.SweepFlags{NoArgs: true}, "lr=3")
	require.NoError(t, err)
	commands, _ := trialsOf(t, s)
	assert.Equal(t, [][]string{{"train", "conf/3.yaml"}}, commands)

	_, err = sweepOver([]string{"sh", "-c", "echo {x}"}, spec.SweepFlags{}, "x=a;b")
	assert.ErrorContains(t, err, `write "$KUBEFLOW_TRAINER_OPT_X"`)
	_, err = sweepOver([]string{"sh", "-c", "python train.py"}, spec.SweepFlags{}, "x=1,2")
	assert.ErrorContains(t, err, "would never see --x")
}

func TestARandomSearchStaysInRangeAndRepeatsFromItsRecordedSeed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		low := rapid.Float64Range(1e-9, 1e6).Draw(t, "low")
		high, most := low*rapid.Float64Range(1.0001, 1e6).Draw(t, "ratio"), rapid.IntRange(2, 1000).Draw(t, "most")
		parameters := []string{fmt.Sprintf("a=%.17e..%.17e", -low, high), fmt.Sprintf("b=log:%.17e..%.17e", low, high), fmt.Sprintf("c=log:1..%d", most)}
		s, err := sweepOver([]string{"train"}, spec.SweepFlags{Trials: "5"}, parameters...)
		require.NoError(t, err)
		_, variables := trialsOf(t, s)
		for _, values := range variables {
			a, _ := strconv.ParseFloat(values["A"], 64)
			b, _ := strconv.ParseFloat(values["B"], 64)
			c, _ := strconv.Atoi(values["C"])
			require.True(t, a >= -low && a <= high && b >= low && b <= high && c >= 1 && c <= most, values)
		}
		longer, err := sweepOver([]string{"train"}, spec.SweepFlags{Trials: "7", Seed: fmt.Sprint(*s.Seed)}, parameters...)
		require.NoError(t, err)
		_, again := trialsOf(t, longer)
		require.Equal(t, variables, again[:5])
	})
}

func TestALogRangeSpreadsOverMagnitudesAndChoicesAreNotRepeated(t *testing.T) {
	s, err := sweepOver([]string{"train"}, spec.SweepFlags{Trials: "600", Seed: "1"}, "lr=log:1e-4..1e-1", "drop=0.0..0.9")
	require.NoError(t, err)
	_, variables := trialsOf(t, s)
	small := map[string]int{}
	for _, values := range variables {
		for name, third := range map[string]float64{"LR": 1e-3, "DROP": 0.3} {
			if value, _ := strconv.ParseFloat(values[name], 64); value < third {
				small[name]++
			}
		}
	}
	assert.InDeltaMapValues(t, map[string]int{"LR": 200, "DROP": 200}, small, 40)

	s, err = sweepOver([]string{"train"}, spec.SweepFlags{Trials: "12", Seed: "1"}, "a=x,y,z", "b=log:1..4")
	require.NoError(t, err)
	commands, _ := trialsOf(t, s)
	slices.SortFunc(commands, slices.Compare)
	assert.Len(t, slices.CompactFunc(commands, slices.Equal), 12)
}

func TestABadSweepIsRefusedWithTheFix(t *testing.T) {
	random := spec.SweepFlags{Trials: "3"}
	for _, test := range []struct {
		flags            spec.SweepFlags
		parameters, want string
	}{
		{spec.SweepFlags{}, "", "nothing to vary"},
		{spec.SweepFlags{}, "lr", `"lr" lacks a value`},
		{spec.SweepFlags{}, "lr=", "lacks a value"},
		{spec.SweepFlags{}, "lr=1,1", `"1" twice`},
		{spec.SweepFlags{}, "--lr=1", "cannot name a parameter"},
		{spec.SweepFlags{}, "a.b=1 A_B=2", "would both be KUBEFLOW_TRAINER_OPT_A_B"},
		{spec.SweepFlags{}, "lr=0.1..0.5", "add --trials N"},
		{spec.SweepFlags{}, "a=1..999999999999 b=1..999999999999", "more than 5000 combinations"},
		{spec.SweepFlags{Seed: "1"}, "a=1,2", "--seed has no effect"},
		{spec.SweepFlags{Minimize: "a", Maximize: "b"}, "a=1", "either --minimize"},
		{spec.SweepFlags{Use: "mean"}, "a=1", "use last or best"},
		{spec.SweepFlags{Trials: "5001"}, "a=0.1..0.2", "--trials"},
		{spec.SweepFlags{Search: "bayes"}, "a=1,2", "add --trials N or --budget TIME"},
		{spec.SweepFlags{Search: "baye"}, "a=1,2", `did you mean "bayes"?`},
		{spec.SweepFlags{FirstRung: "2"}, "a=1,2", "without --stop-early"},
		{spec.SweepFlags{Repeat: "seed=0"}, "a=1,2", "two or more values"},
		{spec.SweepFlags{Repeat: "a=0,1"}, "a=1,2", "give each parameter once"},
		{spec.SweepFlags{Repeat: "seed=0,1"}, "a=1..5000", "makes 10000 trials"},
		{spec.SweepFlags{Budget: "0"}, "a=1,2", "--budget"},
		{random, "lr=1e-4:1e-2", "a range is written LOW..HIGH"},
		{random, "lr=0..1", "could mean two things"},
		{random, "lr=log:0..1", "start it above 0"},
		{random, "lr=log:1e-5,1e-2", "has a comma"},
		{random, "lr=1...5", "three dots"},
		{random, "lr=0.5..0.1", "lower end first"},
		{random, "lr=log:0..10", "above 0"},
		{random, "lr=log:1e-5", `"" cannot end`},
		{random, "lr=0.1..inf", `"inf" cannot end`},
	} {
		_, err := sweepOver([]string{"train"}, test.flags, strings.Fields(test.parameters)...)
		assert.ErrorContains(t, err, test.want, test.parameters)
		assert.ErrorAs(t, err, new(*spec.InputError), test.parameters)
	}
}

func TestAnEmptyValueLeavesItsArgumentOut(t *testing.T) {
	for _, test := range []struct {
		flags                  spec.SweepFlags
		words, parameter, want string
	}{
		{spec.SweepFlags{}, "train {amp}", "amp=--amp,", "train --amp|train"},
		{spec.SweepFlags{}, "train", "amp=--amp,", "train --amp|train"},
		{spec.SweepFlags{}, "train", "clip=,-1", "train|train --clip=-1"},
		{spec.SweepFlags{}, "train +opt.clip={clip} out/{clip}", "clip=,1", "train out/|train +opt.clip=1 out/1"},
		{spec.SweepFlags{Hydra: true}, "train", "opt.clip=,1", "train|train opt.clip=1"},
	} {
		s, err := sweepOver(strings.Fields(test.words), test.flags, test.parameter)
		require.NoError(t, err)
		commands, _ := trialsOf(t, s)
		assert.Equal(t, test.want, strings.Join(commands[0], " ")+"|"+strings.Join(commands[1], " "))
	}
	assert.True(t, spec.UsesHydra([]byte("import hydra\n@hydra.main(config_path='.')\ndef main(cfg): ...")))
	assert.False(t, spec.UsesHydra([]byte("import hydra\n# @hydra.main\nhydra.compose()")))
}

func TestALaterTrialIsTheOneThatWouldHaveBeenSubmittedAtOnce(t *testing.T) {
	s, err := sweepOver([]string{"train"}, spec.SweepFlags{Trials: "3", Repeat: "seed=0,1"}, "lr=log:1e-4..1.0", "opt=a,b")
	require.NoError(t, err)
	_, variables := trialsOf(t, s)
	require.Len(t, variables, 6)
	assert.Equal(t, []string{variables[2]["LR"], "0", "1"}, []string{variables[3]["LR"], variables[2]["SEED"], variables[3]["SEED"]})
	for i, point := range s.Points(6) {
		later, err := spec.LaterTrial(s.Jobs[0].SweepTemplate(), i+1, point)
		require.NoError(t, err)
		assert.Equal(t, s.Jobs[i].TrainJob, later.TrainJob)
	}
}

const optimizationDoc = header + `kind: OptimizationJob
metadata: {name: tune, namespace: lab, labels: {team: a}}
spec:
  objectives: [{metric: acc, direction: Maximize}]
  searchAlgorithm: {random: {seed: 7}}
  numTrials: 4
  parameters:
    - {name: lr, searchSpace: {logUniform: {min: 1e-4, max: "0.1"}}}
    - {name: depth, searchSpace: {uniform: {min: 2, max: 5, type: Int}}}
    - {name: size, searchSpace: {categorical: {choices: [1.10, no]}}}
  trainJobTemplate:
    spec:
      runtimeRef: {name: python}
      trainer:
        command: [train]
        args: ["--rate=$(RATE)"]
        env: [{name: RATE, value: $(KUBEFLOW_TRAINER_OPT_LR)}]
`

func TestAnOptimizationJobIsTheSweepThatFlagsWouldGive(t *testing.T) {
	bundle, err := spec.Read(strings.NewReader("\ufeff"+strings.ReplaceAll(optimizationDoc, "\n", "\r\n")), "opt.yaml", "")
	require.NoError(t, err)
	s := bundle.Sweeps[0]
	assert.Equal(t, s.Jobs, bundle.Jobs)
	assert.Equal(t, []any{spec.ID{Namespace: "lab", Name: "tune"}, 1, "a"}, []any{s.ID, s.Parallel, s.Jobs[0].Labels["team"]})

	typed, err := sweepOver([]string{"train"}, spec.SweepFlags{Maximize: "acc", Trials: "4", Seed: "7"}, "lr=log:1e-4..0.1", "depth=2..5", "size=1.10,no")
	require.NoError(t, err)
	assert.Equal(t, typed.Objective, s.Objective)
	_, want := trialsOf(t, typed)
	commands, variables := trialsOf(t, s)
	for i, values := range want {
		values["RATE"] = values["LR"]
		assert.Equal(t, []string{"train", "--rate=" + values["LR"]}, commands[i])
	}
	assert.Equal(t, want, variables)
}

func TestABadOptimizationJobIsRefusedAtItsLine(t *testing.T) {
	for _, test := range [][3]string{
		{"numTrials: 4", "numTrial: 4", `opt.yaml:7: spec.numTrial: unknown field; did you mean "numTrials"?`},
		{"numTrials: 4", "numTrials: 0", "opt.yaml:7: spec.numTrials: 0 is out of range"},
		{"numTrials: 4", "parallelTrials: 2", "opt.yaml:7: spec.parallelTrials: 2 is out of range"},
		{"Maximize", "up", "opt.yaml:5: spec.objectives[0].direction"},
		{"[{metric: acc, direction: Maximize}]", "[]", "exactly one"},
		{"{random: {seed: 7}}", "{grid: }", "opt.yaml:9: spec.parameters[0]: a grid takes only categorical"},
		{"min: 2,", "min: 2.5,", "opt.yaml:10: spec.parameters[1]: depth is a range of whole numbers"},
		{"{categorical: {choices: [1.10, no]}}", "{}", "opt.yaml:11: spec.parameters[2]: searchSpace needs exactly one"},
		{"name: RATE,", "name: KUBEFLOW_TRAINER_OPT_LR,", "opt.yaml:18: "},
		{"name: tune", "name: Tune", `opt.yaml:3: metadata.name: "Tune" cannot name a sweep`},
		{"    spec:\n", "    metadata: {name: x}\n    spec:\n", "opt.yaml:13: spec.trainJobTemplate.metadata"},
	} {
		_, err := spec.Read(strings.NewReader(strings.Replace(optimizationDoc, test[0], test[1], 1)), "opt.yaml", "")
		assert.ErrorContains(t, err, test[2])
	}
}
