package metrics

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	st "handcar/runner/metrics/source/sourcetest"
	"handcar/store"
	"handcar/store/files"
)

const oldTable = "step,old\n1,0.5\n2,0.25\n"

// seed gives the job a stored input, which lies nowhere that a search looks.
func (j *testJob) seed(content string) {
	stored, err := j.Files.Add(strings.NewReader(content))
	require.NoError(j.t, err)
	list, err := j.Files.AddTree(files.Tree{{Path: "baseline.csv", Content: stored}})
	require.NoError(j.t, err)
	require.NoError(j.t, j.update(func(tx *store.Tx, job *store.Job) error {
		job.Seeded = list
		return tx.Save(*job)
	}))
}

func TestACopyOfAFileThatTheJobBeganWithIsNotItsOwn(t *testing.T) {
	for _, isStored := range []bool{true, false} {
		j := newJob(t)
		if isStored {
			j.seed(oldTable)
		} else {
			j.write("a/b/version_0/metrics.csv", []byte(oldTable))
			require.NoError(t, os.Chtimes(j.path("a/b/version_0/metrics.csv"), time.Time{}, time.Now().Add(-time.Hour)))
		}
		c := j.collector()
		j.write("version_0/metrics.csv", []byte(oldTable))
		j.write("version_1/metrics.csv", []byte(strings.Replace(oldTable, "old", "new", 1)))
		assert.Equal(t, map[string]string{"new": "1:0.5 2:0.25"}, j.saved(c))
		curves, notices := j.finish(c)
		assert.Len(t, curves, 1)
		assert.Equal(t, []string{"the lightning file version_0/metrics.csv " + errCopy.Error()}, notices)
	}
}

func TestACopyThatIsUnderWayIsNotRead(t *testing.T) {
	j := newJob(t)
	j.seed(oldTable)
	c := j.collector()
	for _, content := range []string{oldTable[:15], oldTable} {
		j.write("version_0/metrics.csv", []byte(content))
		assert.Empty(t, j.saved(c))
	}
}

func TestALoggerThatRepeatsAnOldRunExactlyCounts(t *testing.T) {
	j := newJob(t)
	j.seed(oldTable)
	c := j.announcedCollector()
	j.write("version_0/metrics.csv", []byte(oldTable))
	j.saved(c)
	j.announce(j.path("version_0/metrics.csv"), "")
	curves, notices := j.finish(c)
	assert.Equal(t, map[string]string{"old": "1:0.5 2:0.25"}, curves)
	assert.Empty(t, notices)
}

func TestAFileThatWasPutOffIsStillDoubtedAfterItsRivalHasEnded(t *testing.T) {
	const shorter = "step,new\n1,0.5\n"
	// The first is put off as a copy that may be under way, and the second as a copy until its original goes.
	for _, content := range []string{shorter, oldTable} {
		j, project := newJob(t), t.TempDir()
		original := project + "/version_0/metrics.csv"
		if content == shorter {
			j.seed(oldTable)
		}
		st.Write(t, original, []byte(oldTable))
		require.NoError(t, os.Chtimes(original, time.Time{}, time.Now().Add(-time.Hour)))
		st.Write(t, project+"/version_1/metrics.csv", []byte(content))
		rivalEnded, config := time.Now(), j.config()
		config.Folders = []Folder{{Path: project, Rival: func(since time.Time) string {
			if since.After(rivalEnded) {
				return ""
			}
			return "other"
		}}}
		c, err := New(j.Reader, config)
		require.NoError(t, err)

		assert.Empty(t, j.saved(c))
		require.NoError(t, os.Remove(original))
		st.Write(t, project+"/version_2/metrics.csv", []byte("step,own\n1,0.5\n"))
		curves, notices := j.finish(c)
		assert.Equal(t, map[string]string{"own": "1:0.5"}, curves)
		assert.Equal(t, []string{"the lightning file version_1/metrics.csv was left out, since job other ran in the same folder and may have written it"}, notices)
	}
}
