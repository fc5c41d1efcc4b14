package commands

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFlagsMayStandAnywhereButAfterAJobsOwnWords(t *testing.T) {
	for typed, want := range map[string]string{
		"logs job -f --tail 3":           "logs --follow --tail=3 -- job",
		"-n team logs --tail=3 job":      "logs --namespace=team --tail=3 -- job",
		"wait a --for Failed b -ojson":   "wait --for=Failed --output=json -- a b",
		"runtime -n team get own":        "runtime get --namespace=team -- own",
		"ls -l a=b -l c=d,e -A -A":       "list --label=a=b --label=c=d,e --all-namespaces --all-namespaces --",
		"get -- -odd":                    "get -- -odd",
		"get help":                       "get -- help",
		"help runtime get":               "runtime get --help",
		"run -d train.py -d --help -- x": "run --detach -- train.py -d --help -- x",
		"run --priority -1 -- ls -l":     "run --priority=-1 -- -- ls -l",
		"run -eA=b -f -":                 "run --env=A=b --file=- --",
	} {
		arranged, err := arrange(newApp(&streams{}), strings.Fields("handcar "+typed))
		require.NoError(t, err, typed)
		assert.Equal(t, "handcar "+want, strings.Join(arranged, " "))
	}
}

func TestAMisspeltFlagIsNamedWithoutItsValue(t *testing.T) {
	_, err := arrange(newApp(&streams{}), []string{"handcar", "run", "--evn=TOKEN=hidden"})
	require.ErrorContains(t, err, "--evn")
	assert.NotContains(t, err.Error(), "hidden")
}
