package venv

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnAbsolutePathMeansItsCopyInTheCheckout(t *testing.T) {
	checkout := t.TempDir()
	project, included := filepath.Join(checkout, "laptop/project"), filepath.Join(checkout, "laptop/base.txt")
	require.NoError(t, os.MkdirAll(project, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(project, "requirements.txt"), []byte("-r /laptop/base.txt\n"), 0o600))
	require.NoError(t, os.WriteFile(included, nil, 0o600))
	assert.Contains(t, At(t.TempDir(), nil).Sources(Request{Project: project, Checkout: checkout}), included)
}
