package spec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/spec"
)

func TestExpandFollowsKubernetesRules(t *testing.T) {
	for word, want := range map[string]string{
		"$(A)-$(A)": "1-1", "$$(A)": "$(A)", "$$$(A)": "$1", "$A ${A} $": "$A ${A} $", "$(command -v pip)": "$(command -v pip)",
		"$(A": "$(A", "$($$": "$($", "$()": "$()", "$(x$(A))": "$(x$(A))",
	} {
		_, command := spec.Expand([]spec.EnvVar{{Name: "A", Value: "1"}}, []string{word})
		assert.Equal(t, []string{want}, command, word)
	}
}

func TestVariablesSeeOnlyEarlierOnesAndSecretsStayWhole(t *testing.T) {
	env, command := spec.Expand([]spec.EnvVar{
		{Name: "A", Value: "$(S)"}, {Name: "S", Value: "p$$(A)", Secret: true}, {Name: "B", Value: "x$(S)"},
	}, []string{"$(A)"})
	assert.Equal(t, []spec.EnvVar{
		{Name: "A", Value: "$(S)"}, {Name: "S", Value: "p$$(A)", Secret: true}, {Name: "B", Value: "xp$$(A)", Secret: true},
	}, env)
	assert.Equal(t, []string{"$(S)"}, command)
}
