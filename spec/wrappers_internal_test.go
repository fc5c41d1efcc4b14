package spec

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUVsOptionsCountBeforeItsVerbToo(t *testing.T) {
	job := Job{Command: strings.Fields("uv -q --offline run --with rich train.py run")}
	require.NoError(t, job.unwrapCommand())
	assert.Equal(t, []string{"python", "train.py", "run"}, job.Command)
	assert.Equal(t, []string{"rich"}, job.Python.With)
	assert.True(t, job.Offline)

	for _, other := range []string{"uv tool run ruff", "uv -q tool run ruff"} {
		job = Job{Command: strings.Fields(other)}
		require.NoError(t, job.unwrapCommand())
		assert.Equal(t, strings.Fields(other), job.Command)
	}
}
