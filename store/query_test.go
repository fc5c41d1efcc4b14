package store_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/spec"
	"handcar/store"
)

func oneOf(t *rapid.T, label string, values ...string) string {
	return rapid.SampledFrom(values).Draw(t, label)
}

func drawLabels(t *rapid.T, most int) map[string]string {
	labels := rapid.MapOfN(rapid.SampledFrom([]string{"team", "size"}), rapid.SampledFrom([]string{"", "a", "A", "%'"}), 0, most).Draw(t, "labels")
	if len(labels) == 0 {
		return nil
	}
	return labels
}

// drawJob takes its names from so few that jobs, and runtimes, of different namespaces share them.
func drawJob(t *rapid.T) store.Job {
	job := store.Job{
		ID:      spec.ID{Namespace: oneOf(t, "namespace", "a", "b"), Name: oneOf(t, "name", "a", "b", "ab", "c")},
		Status:  rapid.SampledFrom(store.Statuses()).Draw(t, "status"),
		Runtime: store.RuntimeRef{Name: oneOf(t, "runtime", "a", "b"), Kind: spec.KindClusterRuntime, Class: oneOf(t, "class", "", "a")},
		Steps:   []store.Step{{Name: "node-0", ExitCode: rapid.Ptr(rapid.IntRange(0, 3), true).Draw(t, "code")}},
		Detail:  store.Detail{Labels: drawLabels(t, 2)},
	}
	if rapid.Bool().Draw(t, "namespaced") {
		job.Runtime.Kind, job.Runtime.Namespace = spec.KindRuntime, job.Namespace
	}
	return job
}

func drawFilter(t *rapid.T) store.Filter {
	return store.Filter{
		Namespace: oneOf(t, "namespace", "", "", "a", "b"), Name: oneOf(t, "name", "", "", "", "a", "%"),
		Runtime: oneOf(t, "runtime", "", "", "a", "b"), Class: oneOf(t, "class", "", "", "a"),
		Statuses: rapid.SliceOfN(rapid.SampledFrom(store.Statuses()), 0, 4).Draw(t, "statuses"),
		Labels:   drawLabels(t, 2), Limit: rapid.IntRange(0, 3).Draw(t, "limit"),
	}
}

func matches(filter store.Filter, job store.Job) bool {
	for _, pair := range [][2]string{
		{filter.Namespace, job.Namespace}, {filter.Name, job.Name}, {filter.Runtime, job.Runtime.Name}, {filter.Class, job.Runtime.Class},
	} {
		if pair[0] != "" && pair[0] != pair[1] {
			return false
		}
	}
	for key, wanted := range filter.Labels {
		if value, set := job.Labels[key]; !set || value != wanted {
			return false
		}
	}
	return len(filter.Statuses) == 0 || slices.Contains(filter.Statuses, job.Status)
}

func insert(tx *store.Tx, job store.Job) (store.Job, error) {
	return tx.Insert(job, store.Submission{Spec: []byte("{}"), Manifest: []byte("{}"), Runtime: fmt.Appendf(nil, "%q", job.Runtime)})
}

func TestListAndGetGiveEqualRecordsUnderEveryFilter(t *testing.T) {
	s := open(t, store.Home(t.TempDir()))
	jobSets := rapid.SliceOfNDistinct(rapid.Custom(drawJob), 3, 8, func(job store.Job) spec.ID { return job.ID })
	filterSets := rapid.SliceOfN(rapid.Custom(drawFilter), 20, 20)
	narrowed := 0
	for seed := range 100 {
		submitted := jobSets.Example(seed)
		require.NoError(t, s.Update(store.Unsynced, func(tx *store.Tx) error {
			earlier, err := tx.Jobs(store.Filter{})
			for _, job := range earlier {
				require.NoError(t, tx.Delete(job))
			}
			for _, job := range submitted {
				_, err := insert(tx, job)
				require.NoError(t, err)
			}
			return err
		}))
		var newestFirst []store.Job
		for _, job := range slices.Backward(submitted) {
			got, err := s.Job(job.ID)
			require.NoError(t, err)
			require.Equal(t, []any{job.ID, job.Status, job.Runtime, job.Steps, job.Labels}, []any{got.ID, got.Status, got.Runtime, got.Steps, got.Labels})
			newestFirst = append(newestFirst, got)
		}
		for _, filter := range append(filterSets.Example(seed), store.Filter{}) {
			want := slices.DeleteFunc(slices.Clone(newestFirst), func(job store.Job) bool { return !matches(filter, job) })
			if filter.Limit > 0 {
				want = want[:min(len(want), filter.Limit)]
			}
			listed, err := s.Jobs(filter)
			require.NoError(t, err)
			require.Equal(t, want, listed, "seed %d, filter %+v", seed, filter)
			if len(want) > 0 && len(want) < len(submitted) {
				narrowed++
			}
		}
	}
	assert.Greater(t, narrowed, 100, "enough filters select some jobs and not others")
}

func TestHalfAnIdentityFindsNoJob(t *testing.T) {
	s := open(t, store.Home(t.TempDir()))
	submit(t, s, "only")
	for _, id := range []spec.ID{{Name: "only"}, {Namespace: "default"}, {Namespace: "other", Name: "only"}} {
		_, err := s.Job(id)
		assert.ErrorIs(t, err, store.ErrNotFound)
	}
}
