package venv_test

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func BenchmarkWarmPlanLookupOverlay(b *testing.B) {
	w := newWorld(b)
	var requirements string
	for i := range 30 {
		name := fmt.Sprint("tool", i)
		w.index.Add(pkg{Name: name, Version: "1.0", Scripts: map[string]string{name: name + ":main"}})
		requirements += name + ">=1\n"
	}
	w.write(texts{"requirements.txt": requirements})
	req, jobs := w.request(python{}), b.TempDir()
	_, err := w.cache.Build(context.Background(), w.plan(req), w.project, req.Environ, io.Discard)
	require.NoError(b, err)
	for i := 0; b.Loop(); i++ {
		plan, err := w.cache.Plan(req)
		require.NoError(b, err)
		env, ok := w.cache.Lookup(plan)
		require.True(b, ok)
		_, err = w.cache.Overlay(env, plan, filepath.Join(jobs, fmt.Sprint(i)), w.project)
		require.NoError(b, err)
	}
}
