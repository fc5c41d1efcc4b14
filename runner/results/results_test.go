package results

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/spec"
	"handcar/store"
)

// home is a Source over a real database.
type home struct{ *store.Store }

func (h home) EachJob(_ context.Context, filter store.Filter, visit func(store.Job) error) error {
	return h.Store.EachJob(filter, visit)
}
func (h home) Count(_ context.Context, filter store.Filter) (int, error) {
	return h.Store.Count(filter)
}
func (h home) Metrics(_ context.Context, job store.Job) ([]store.Metric, error) {
	return h.Store.Metrics(job)
}
func (home) DiskUsage(_ context.Context, job store.Job) (int64, error) {
	return int64(len(job.Name)), nil
}

func newHome(t *testing.T) home {
	s, err := store.Open(store.Home(filepath.Join(t.TempDir(), "home")))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return home{s}
}

// add records a Complete job with these arguments and values of loss.
func (h home) add(t require.TestingT, name, arguments string, losses []store.Value, changes ...func(*store.Job)) {
	job := store.Job{ID: spec.ID{Namespace: "default", Name: name}, Status: store.Complete}
	job.Command, job.Code = strings.Fields("python train.py "+arguments), []byte(`{"root": "/home/me/vision"}`)
	history := store.History{Name: "loss"}
	for step, loss := range losses {
		job.Metrics, history.Points = map[string]store.Value{"loss": loss}, append(history.Points, store.Point{Step: int64(step), Value: loss})
	}
	for _, change := range changes {
		change(&job)
	}
	require.NoError(t, h.Update(store.Unsynced, func(tx *store.Tx) (err error) {
		if job, err = tx.Insert(job, store.Submission{Spec: []byte("{}"), Manifest: []byte("{}"), Runtime: []byte("{}")}); err != nil {
			return err
		}
		return tx.AddPoints(job, []store.History{history})
	}))
}

func (h home) names(t require.TestingT, query Query) string {
	table, err := Build(context.Background(), h, query)
	require.NoError(t, err)
	var names []string
	for _, row := range table.Rows {
		names = append(names, row.Job.Name)
	}
	return strings.Join(names, " ")
}

func sortedBy(column string) Query { return Query{Filter: store.Filter{SortBy: column}} }

func TestArgumentsOfEveryFormAreParameters(t *testing.T) {
	job := store.Job{}
	job.Command = strings.Fields("torchrun --nproc-per-node 2 train.py fit --batch-size 32 --lr=1e-3 --amp --shift -0.5 --layers 1 2 -m +optim.name=adam ++a=b=c")
	job.Hyperparameters = map[string]string{"batch_size": "64", "dropout": "0.1"}
	assert.Equal(t, map[string]string{
		"batch_size": "32", "lr": "1e-3", "amp": "true", "shift": "-0.5", "layers": "1 2", "m": "true", "optim.name": "adam", "a": "b=c", "dropout": "0.1",
	}, ParametersOf(job))
}

func TestRowsAreChosenAndOrderedByAnyColumn(t *testing.T) {
	h := newHome(t)
	h.add(t, "overfit", "--lr 1e-2 --opt adam --epochs 3", []store.Value{3, 0.1, 0.9})
	h.add(t, "steady", "--lr=0.001 --opt sgd --epochs 3", []store.Value{2, 0.5})
	h.add(t, "nan", "--lr 10 --opt adam --epochs 3.0", []store.Value{4, store.Value(math.NaN())})
	h.add(t, "doubtful", "--epochs 3", []store.Value{0}, func(job *store.Job) {
		job.Doubts, job.Code = map[string]string{"loss": "it fits two series"}, []byte(`{"root": "/home/me/speech"}`)
	})
	for want, query := range map[string]Query{
		"steady overfit doubtful nan": sortedBy("loss"),
		"overfit steady nan doubtful": sortedBy("min:loss"),
		"steady overfit nan doubtful": sortedBy("lr"),
		"nan steady overfit doubtful": sortedBy(SizeColumn),
		"nan overfit":                 {Where: []string{"opt=adam"}},
		"doubtful steady":             {Where: []string{"opt != adam"}},
		"steady":                      {Where: []string{"lr=1e-3"}},
		"overfit":                     {Where: []string{"lr<=0.01", "loss>0.5"}},
		"doubtful":                    {Project: "speech"},
	} {
		assert.Equal(t, want, h.names(t, query), "%+v", query)
	}
	table, err := Build(t.Context(), h, Query{Names: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"lr", "opt"}, table.Parameters)
	assert.Equal(t, Names{[]string{"loss"}, []string{"epochs", "lr", "opt"}, []string{"/home/me/speech", "/home/me/vision"}}, table.Names)
}

func TestWhatCannotBeAnsweredIsRefused(t *testing.T) {
	h := newHome(t)
	h.add(t, "a", "--loss mse --seed 1", []store.Value{1})
	for want, query := range map[string]Query{
		"is no condition":              {Where: []string{"lr"}},
		"needs a number":               {Where: []string{"lr<small"}},
		"write param:loss or metric:l": {Where: []string{"loss=mse"}},
		`has a parameter "sede"`:       {GroupOver: []string{"sede"}},
	} {
		_, err := Build(t.Context(), h, query)
		assert.ErrorAs(t, err, new(*spec.InputError))
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, "a", h.names(t, Query{Where: []string{"param:loss=mse", "metric:loss=1"}}))
}

func TestAGroupAveragesOnlyTheCompleteJobsOfOneSetting(t *testing.T) {
	h := newHome(t)
	h.add(t, "a0", "--lr 0.1 --seed 0", []store.Value{1})
	h.add(t, "a1", "--seed=1 --lr 1e-1", []store.Value{3})
	h.add(t, "a2", "--lr 0.1 --seed 2", []store.Value{100}, func(job *store.Job) { job.Status = store.Failed })
	h.add(t, "b0", "--lr 0.2 --seed 0", []store.Value{1.5})
	h.add(t, "c0", "big.yaml --lr 0.2 --seed 0", []store.Value{9})
	query := sortedBy("loss")
	query.GroupOver = []string{"seed"}
	table, err := Build(t.Context(), h, query)
	require.NoError(t, err)
	require.Len(t, table.Rows, 3)
	row := table.Rows[1]
	assert.Len(t, row.Group.Jobs, 3)
	assert.Equal(t, 2, row.Group.Counts["loss"])
	assert.EqualValues(t, 2, row.Values["loss"])
	assert.InDelta(t, math.Sqrt2, float64(row.Group.Spread["loss"]), 1e-12)
	assert.Equal(t, []string{"lr"}, table.Parameters)
}

func TestTheStoreAndTheFullScanAgree(t *testing.T) {
	h, count := newHome(t), 0
	rapid.Check(t, func(t *rapid.T) {
		count++
		loss := rapid.SampledFrom([]store.Value{-1, 0, 0.5, 0.5, 2, store.Value(math.Inf(1)), store.Value(math.NaN())})
		h.add(t, fmt.Sprint("j", count), "", rapid.SliceOfN(loss, 0, 1).Draw(t, "losses"))
		query := Query{Filter: store.Filter{
			SortBy: rapid.SampledFrom([]string{"", "loss"}).Draw(t, "sort"), Descending: rapid.Bool().Draw(t, "descending"),
			Offset: rapid.IntRange(0, 9).Draw(t, "offset"), Limit: rapid.IntRange(0, 9).Draw(t, "limit"),
		}}
		byStore := h.names(t, query)
		query.Project = "vision"
		assert.Equal(t, byStore, h.names(t, query))
	})
}

// watched is a Source that makes up its jobs, and notes how much memory is in use after the last.
type watched struct {
	home
	jobs  int
	inUse *uint64
}

func (w watched) EachJob(_ context.Context, filter store.Filter, visit func(store.Job) error) (err error) {
	for i := 0; i < cmp.Or(filter.Limit, w.jobs) && err == nil; i++ {
		job := store.Job{Detail: store.Detail{Command: []string{"train", fmt.Sprint("--lr=", -i)}, Note: strings.Repeat("n", 10_000)}}
		err = visit(job)
	}
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	*w.inUse = stats.HeapAlloc
	return err
}

func TestAPageOfManyJobsTakesLittleMemory(t *testing.T) {
	for _, query := range []Query{sortedBy("lr"), {Where: []string{"lr<1"}}, {GroupOver: []string{"lr"}}} {
		source := watched{jobs: 10_000, inUse: new(uint64)}
		query.Limit = 50
		_, err := Build(t.Context(), source, query)
		require.NoError(t, err)
		assert.Less(t, *source.inUse, uint64(20<<20), "of 100 MB of records, %+v", query)
	}
}

func TestANameThatSomeOlderJobReportedSortsAsAMetric(t *testing.T) {
	h := newHome(t)
	h.add(t, "metric", "", []store.Value{9})
	for i := range probed {
		h.add(t, fmt.Sprint("j", i), "--loss 1", nil)
	}
	assert.Equal(t, "metric", h.names(t, Query{Filter: store.Filter{SortBy: "loss", Limit: 1}}))
}

func TestJobsThatPrintedDifferentUnitsAreNotCompared(t *testing.T) {
	h := newHome(t)
	for i, unit := range []string{"MB", "MB", "GB"} {
		assert.Len(t, strings.Fields(h.names(t, sortedBy("loss"))), i)
		h.add(t, fmt.Sprint("j", i), fmt.Sprint("--seed ", i), []store.Value{1}, func(job *store.Job) { job.Units = map[string]string{"loss": unit} })
	}
	for _, query := range []Query{sortedBy("loss"), sortedBy("min:loss"), {Where: []string{"loss<2"}}} {
		_, err := Build(t.Context(), h, query)
		assert.ErrorContains(t, err, "different units (GB, MB)")
	}
	table, err := Build(t.Context(), h, Query{GroupOver: []string{"seed"}})
	require.NoError(t, err)
	assert.Empty(t, table.Rows[0].Values)
	assert.Contains(t, table.Rows[0].Job.Doubts["loss"], "different units")
}

func TestADoubtfulValueOnAnEarlierPageHidesNoJob(t *testing.T) {
	h := newHome(t)
	h.add(t, "doubtful", "", []store.Value{0}, func(job *store.Job) { job.Doubts = map[string]string{"loss": "it was cut"} })
	h.add(t, "a", "", []store.Value{1})
	h.add(t, "b", "", []store.Value{2})
	for offset, want := range []string{"a", "b", "doubtful"} {
		assert.Equal(t, want, h.names(t, Query{Filter: store.Filter{SortBy: "loss", Offset: offset, Limit: 1}}))
	}
}

func TestTheMeanOfEqualValuesIsThatValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := store.Value(rapid.Float64().Draw(t, "value"))
		mean, spread := MeanAndSpread(slices.Repeat([]store.Value{value}, rapid.IntRange(1, 20).Draw(t, "count")))
		assert.Equal(t, []store.Value{value, 0}, []store.Value{mean, spread})
	})
}

func TestASweepsParameterCountsHoweverItReachedTheTrial(t *testing.T) {
	job := store.Job{}
	job.Command = strings.Fields("python train.py optim.lr=0.1 --min-depth 1")
	job.Env = map[string]string{"KUBEFLOW_TRAINER_OPT_LR": "0.1", "KUBEFLOW_TRAINER_OPT_DEPTH": "8", "OTHER": "1"}
	assert.Equal(t, map[string]string{"optim.lr": "0.1", "min_depth": "1", "depth": "8"}, ParametersOf(job))
}

func TestAJobsOwnFoldersDoNotSetItApart(t *testing.T) {
	job := store.Job{WorkDir: "/home/jobs/a/code", OutputDir: "/home/jobs/a/workspace/output"}
	job.Hyperparameters = map[string]string{"out": job.OutputDir, "model": "/home/jobs/a/workspace/model", "logs": job.WorkDir + "/runs", "data": "/data"}
	assert.Equal(t, map[string]string{"out": "/workspace/output", "model": "/workspace/model", "logs": "runs", "data": "/data"}, ParametersOf(job))
}

func TestAConditionOnAColumnThatNoJobHasGetsARemark(t *testing.T) {
	h := newHome(t)
	h.add(t, "a", "--depth 1", []store.Value{1})
	table, err := Build(t.Context(), h, Query{Where: []string{"depth=2", "min:loss<1", "depht!=1"}})
	require.NoError(t, err)
	assert.Equal(t, []string{`none of these jobs has reported "depht"; did you mean "depth"?`}, table.Remarks)
}
