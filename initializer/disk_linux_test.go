package initializer

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer/hubtest"
)

func TestAFullDiskIsNamedAndNotRetried(t *testing.T) {
	h, s := newHome(t), hubServer(t)
	s.holding(noise(100_000))
	spoil(s.Wire, one, hubtest.Fault{CutAfter: 60_000}, hubtest.Fault{Status: 403}, hubtest.Fault{Status: 403})
	h.fails(s.request)
	dir := h.partials()[0].Path
	for name := range read(t, dir) {
		if !strings.Contains(name, ".") {
			require.NoError(t, os.Remove(filepath.Join(dir, name)))
			require.NoError(t, os.Symlink("/dev/full", filepath.Join(dir, name)))
		}
	}
	got, err := h.try(s.request)
	assert.ErrorIs(t, err, syscall.ENOSPC)
	assert.ErrorContains(t, err, "handcar gc")
	assert.NotContains(t, got.log, "trying again")
}
