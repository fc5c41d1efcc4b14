package commands

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSuggestedCommandsWorkWhereThisOneDid(t *testing.T) {
	h := hints{commands: newApp(&streams{}).Commands, flags: "--on box"}
	for text, pointed := range map[string]string{
		"`handcar delete a` first, or `handcar sweep rank s`": "`handcar delete a --on box` first, or `handcar sweep rank s --on box`",
		"write `handcar run -- bash a.sh`":                    "write `handcar run --on box -- bash a.sh`",
		"run `handcar gc`; `handcar wait a --on local`":       "run `handcar gc`; `handcar wait a --on local`",
	} {
		assert.Equal(t, pointed, h.point(text))
	}
}
