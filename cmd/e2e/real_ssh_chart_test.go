//go:build real

package e2e

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRealSSHGivesTheSameChartAsTheHostItself(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.workstation.ok("run", "--name", "fit", "--metric", "loss", "--", "printf", `loss=3\nloss=nan\nloss=0.1\n`)
	for _, path := range []string{
		"chart?job=default/fit&metric=loss&smooth=0.5", "chart?job=default/fit&metric=none",
		"readings?job=default/fit&metric=loss&at=2", "readings?job=default/fit&metric=loss&at=9",
	} {
		assert.JSONEq(t, string(askPage[json.RawMessage](l.workstation, path)), string(askPage[json.RawMessage](l.sandbox, path, onWorkstation)), path)
	}
}
