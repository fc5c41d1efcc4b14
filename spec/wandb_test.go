package spec_test

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
)

func wandbSweep(file string) (*spec.Sweep, error) {
	s, template, err := spec.ReadWandbSweep(strings.NewReader(file), "sweep.yaml", []string{"DATA=/data"})
	if err != nil {
		return nil, err
	}
	return s, s.Complete("tune", template, spec.SweepFlags{})
}

const wandbFile = `program: train.py
method: random
run_cap: 3
metric: {name: loss}
early_terminate: {type: hyperband, max_iter: 27, s: 2}
parameters:
  lr: {min: 0.1, max: 0.2}
`

func TestEachWandbMacroGivesTheWordsThatTheAgentDoes(t *testing.T) {
	const file = `program: train.py
method: grid
parameters:
  amp: {value: yes}
  ema: {values: [false]}
  id: {value: "7"}
  cost: {value: $5}
command: ["${env}", "${interpreter}", "${program}", "--data=${envvar:DATA}", "MACRO"]`
	for macro, want := range map[string]string{
		"${args}":                  "--amp=True --ema=False --id=7 --cost=$5",
		"${args_no_boolean_flags}": "--amp --id=7 --cost=$5",
		"${args_no_hyphens}":       "amp=True ema=False id=7 cost=$5",
		"${args_no_equals}":        "--amp True --ema False --id 7 --cost $5",
		"${args_append_hydra}":     "+amp=True +ema=False +id=7 +cost=$5",
		"${args_override_hydra}":   "++amp=True ++ema=False ++id=7 ++cost=$5",
		"${args_json}":             `{"amp": true, "ema": false, "id": "7", "cost": "$5"}`,
		"${args_json_file}":        "$(HANDCAR_OUTPUT)/wandb-args.json",
	} {
		s, err := wandbSweep("\ufeff" + strings.NewReplacer("MACRO", macro, "\n", "\r\n").Replace(file))
		require.NoError(t, err)
		commands, _ := trialsOf(t, s)
		assert.Equal(t, "python train.py --data=/data "+want, strings.Join(commands[0], " "))
	}
}

func TestWandbDistributionsHaveTheirQuantiles(t *testing.T) {
	// Each is given at the first quartile and at the median.
	for definition, want := range map[string][2]float64{
		"min: 0, max: 9":   {2, 5},
		"min: 0, max: 1.0": {0.25, 0.5},
		"distribution: q_uniform, min: 0, max: 32, q: 8":             {8, 16},
		"distribution: log_uniform, min: -4, max: 0":                 {math.Exp(-3), math.Exp(-2)},
		"distribution: inv_log_uniform, min: 0, max: 4":              {math.Exp(-3), math.Exp(-2)},
		"distribution: log_uniform_values, min: 1e-4, max: 1":        {1e-3, 1e-2},
		"distribution: q_log_uniform_values, min: 1, max: 1e4, q: 8": {8, 104},
		"distribution: normal, mu: 5, sigma: 2":                      {5 - 2*0.67449, 5},
		"distribution: log_normal":                                   {math.Exp(-0.67449), 1},
		"distribution: q_normal, mu: 10, sigma: 3":                   {8, 10},
		"distribution: beta, a: 2, b: 1":                             {0.5, math.Sqrt(0.5)},
		"distribution: beta, a: 0.5, b: 0.5":                         {0.14645, 0.5},
		"values: [1, 2, 3], probabilities: [0, 0.4, 0.6]":            {2, 3},
	} {
		s, err := wandbSweep(strings.Replace(wandbFile, "min: 0.1, max: 0.2", definition, 1))
		require.NoError(t, err, definition)
		for i, fraction := range []float64{0.25, 0.5} {
			value, err := strconv.ParseFloat(s.Values(spec.Point{fraction})[0], 64)
			require.NoError(t, err)
			assert.InEpsilon(t, want[i], value, 1e-4, definition)
		}
	}
}

func TestAWandbFileSetsTheSearch(t *testing.T) {
	s, err := wandbSweep(wandbFile)
	require.NoError(t, err)
	assert.Equal(t, []any{3, 3, spec.EarlyStopping{FirstRung: 3, Factor: 3}}, []any{s.NumTrials, len(s.Jobs), *s.StopEarly})

	s, err = wandbSweep(strings.Replace(wandbFile, "run_cap: 3", "", 1))
	require.NoError(t, err)
	assert.Equal(t, []int{spec.MaxTrials, 1}, []int{s.NumTrials, len(s.Jobs)}, "with no cap it runs until it is stopped")
}

func TestABadWandbFileIsRefusedAtItsLine(t *testing.T) {
	for _, test := range [][3]string{
		{"run_cap", "runcap", `sweep.yaml:3: runcap: unknown key; did you mean "run_cap"?`},
		{"random", "bayesian", `sweep.yaml:2: method: "bayesian" is not a way to search`},
		{"random", "grid", "sweep.yaml:7: parameters.lr: a grid cannot cover this range"},
		{"{name: loss}", "{name: loss, goal: minimise}", `metric.goal: "minimise" is not a goal; did you mean "minimize"?`},
		{"metric: {name: loss}", "", "has no metric"},
		{", s: 2", "", "sweep.yaml:5: early_terminate: give min_iter"},
		{"max: 0.2", "max: 0.01", "sweep.yaml:7: parameters.lr: min 0.1 is above max 0.01"},
		{"max: 0.2", "mx: 0.2", `parameters.lr.mx: unknown key; did you mean "max"?`},
		{"max: 0.2", "max: .inf", "is not a number"},
		{"min: 0.1", "distribution: log_uniform_values, min: 0", "start it above 0"},
		{"min: 0.1, max: 0.2", "distribution: log_uniform, min: 16, max: 512", "are exponents"},
		{"max: 0.2", "max: 0.2, q: 2", "parameters.lr.q: the distribution uniform takes only min, max"},
		{"min: 0.1, max: 0.2", "values: []", "one or more values"},
		{"min: 0.1, max: 0.2", "values: [1, 2], probabilities: [1]", "a list of 2 numbers"},
		{"program: train.py", "", "program: missing"},
		{"run_cap: 3", `command: [python, "${arg}"]`, `did you mean "${args}"?`},
		{"run_cap: 3", `command: [python, "${envvar:NOPE}"]`, "NOPE is not set"},
		{"run_cap: 3", "kind: TrainJob", "handcar run -f sweep.yaml"},
	} {
		_, err := wandbSweep(strings.Replace(wandbFile, test[0], test[1], 1))
		assert.ErrorContains(t, err, test[2])
		assert.ErrorAs(t, err, new(*spec.InputError), test[2])
	}
}
