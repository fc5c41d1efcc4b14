package local

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/runner/attempt"
	"handcar/spec"
	"handcar/store"
)

func TestWhatFollowsAnAttempt(t *testing.T) {
	failed := func(reason string) attempt.Outcome { return attempt.Outcome{Status: store.Failed, Reason: reason} }
	for name, c := range map[string]struct {
		outcome          attempt.Outcome
		asked            store.Status
		retries, retried int
		to               store.Status
		reason           string
	}{
		"a failed step is retried":           {failed(store.ReasonStepFailed), "", 2, 1, store.Queued, store.ReasonRetrying},
		"so is a lack of memory":             {failed(store.ReasonOOM), "", 1, 0, store.Queued, store.ReasonRetrying},
		"until the retries are spent":        {failed(store.ReasonStepFailed), "", 2, 2, store.Failed, store.ReasonStepFailed},
		"a deadline is final":                {failed(store.ReasonDeadline), "", 2, 0, store.Failed, store.ReasonDeadline},
		"so is a full disk":                  {failed(store.ReasonDiskFull), "", 2, 0, store.Failed, store.ReasonDiskFull},
		"a stop comes before a retry":        {failed(store.ReasonStepFailed), store.Stopped, 2, 0, store.Stopped, store.ReasonStopped},
		"a suspend outlives its supervisor":  {failed(store.ReasonSupervisorLost), store.Suspended, 0, 0, store.Suspended, store.ReasonSuspended},
		"a job that finished first is whole": {attempt.Outcome{Status: store.Complete, Reason: store.ReasonCompleted}, store.Stopped, 0, 0, store.Complete, store.ReasonCompleted},
	} {
		job := store.Job{Control: &store.Control{EndAs: c.asked}, Detail: store.Detail{Retries: c.retries, Retried: c.retried}}
		next := afterAttempt(job, c.outcome)
		assert.Equal(t, []any{c.to, c.reason}, []any{next.to, next.reason}, name)
	}
}

func TestDependenciesAreJudgedByTheVeryJobThatWasNamed(t *testing.T) {
	id := func(name string) spec.ID { return spec.ID{Namespace: "default", Name: name} }
	earlier := func(status store.Status) *store.Job { return &store.Job{Serial: 1, Status: status} }
	state := judgeDependencies(store.Job{ID: id("eval"), Serial: 5}, []awaitedJob{
		{id("done"), earlier(store.Complete)},
		{id("paused"), earlier(store.Suspended)},
		{spec.ID{Namespace: "team", Name: "train"}, earlier(store.Running)},
		{id("crashed"), earlier(store.Failed)},
		{id("gone"), nil},
		{id("reused"), &store.Job{Serial: 9, Status: store.Complete}},
	})
	assert.Equal(t, dependencyState{
		complete: []spec.ID{id("done")}, unfinished: []string{"paused", "team/train"},
		broken: []string{"crashed is Failed", "gone was deleted", "reused was deleted"},
	}, state)
}
