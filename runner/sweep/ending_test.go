package sweep

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/store"
)

func TestASpentBudgetEndsOnlyWhatTheSweepItselfWouldStart(t *testing.T) {
	for name, test := range map[string]struct {
		job  store.Job
		ends bool
	}{
		"a queued trial":  {store.Job{Status: store.Queued}, true},
		"a running trial": {store.Job{Status: store.Running}, false},
		"a retry":         {store.Job{Status: store.Queued, Detail: store.Detail{Parent: "tune-1"}}, false},
		"a resumed trial": {store.Job{Status: store.Queued, Detail: store.Detail{Attempt: 1}}, false},
	} {
		var r Ranking
		r.BudgetEnd = 10
		trials := []Trial{{Trial: store.Trial{Status: test.job.Status}, Job: test.job}}
		assert.Nil(t, endingDue(r, trials, 9), name)
		assert.Equal(t, test.ends, endingDue(r, trials, 10) != nil, name)
	}
}
