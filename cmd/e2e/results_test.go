package e2e

import (
	"crypto/rand"
	"encoding/csv"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const reportsItsArguments = `
import argparse, json, os
parser = argparse.ArgumentParser()
for name in ("--lr", "--seed", "--epochs"):
    parser.add_argument(name, type=float)
args, _ = parser.parse_known_args()
with open(os.environ["HANDCAR_METRICS"], "a") as out:
    for loss in (-args.lr, args.lr + args.seed):
        print(json.dumps({"loss": loss}), file=out)
`

// sheet returns the named columns of a command's CSV, a line for each row.
func (s *sandbox) sheet(columns string, args ...string) (lines []string) {
	s.t.Helper()
	rows, err := csv.NewReader(strings.NewReader(s.ok(append(args, "-o", "csv")...))).ReadAll()
	require.NoError(s.t, err)
	for _, row := range rows[1:] {
		var cells []string
		for name := range strings.SplitSeq(columns, ",") {
			require.Contains(s.t, rows[0], name)
			cells = append(cells, row[slices.Index(rows[0], name)])
		}
		lines = append(lines, strings.Join(cells, " "))
	}
	return lines
}

func TestListIsAResultsTable(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", reportsItsArguments)
	s.ok("sweep", "--name", "s", "--param", "lr=0.5,0.25", "--param", "seed=0,2", "--minimize", "loss", "train.py", "--epochs", "3")

	header := strings.Fields(strings.Split(s.ok("list"), "\n")[0])
	assert.Subset(t, header, []string{"lr", "seed", "loss"})
	assert.NotContains(t, header, "epochs")
	assert.Equal(t, []string{"0.25 2 -0.25", "0.25 0 -0.25"}, s.sheet("lr,seed,min:loss", "list", "--where", "loss<9", "--project", ".", "-p", "lr", "-p", "seed", "-m", "min:loss", "--where", "lr<0.3", "--sort", "seed", "--desc"))
	assert.Equal(t, []string{"0.25 1.25 2", "0.5 1.5 2"}, s.sheet("lr,loss,loss n", "list", "--group", "seed", "--sort", "loss"))
	assert.Contains(t, s.ok("list", "--group", "seed"), "1.25 ± 1.4 (2)")
	assert.Equal(t, []string{"1 0.25", "2 0.5", "3 2.25", "4 2.5"}, s.sheet("rank,loss", "sweep", "rank", "s"))
	assert.Contains(t, s.ok("sweep", "rank", "s", "-o", "markdown"), "| rank | trial | status | loss | lr | seed | seconds |\n|---|")
	assert.Empty(t, s.list("--project", "another"))
	assert.Equal(t, map[string]string{"lr": "0.5", "seed": "0", "epochs": "3"}, decode[map[string]string](s, "params", "s-1"))

	s.ok("run", "--name", "big", "--", "sh", "-c", "head -c 3000000 /dev/zero > model.pt")
	assert.Regexp(t, `^big 30\d{5}$`, s.sheet("name,bytes", "list", "--sort", "disk:size", "--desc")[0])
}

func TestUsersTextStaysTextInASheet(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("run", "--name", "a", "--", "true", "--tag==cmd|' /C calc'!A0", "--shift=-1.5")
	s.ok("run", "--name", "b", "--", "true", "--tag=<b>x</b>", "--shift=-1+A1")
	assert.Equal(t, []string{"<b>x</b> '-1+A1", "'=cmd|' /C calc'!A0 -1.5"}, s.sheet("tag,shift", "list"))
	markdown := s.ok("list", "-o", "markdown")
	assert.Contains(t, markdown, `| \<b\>x\</b\> |`)
	assert.Contains(t, markdown, `=cmd\|'`)
}

func TestLabelsAndNotesOutlastTheRunningJob(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	release := s.startHeld("train", "-l", "draft=yes")
	s.await("train", "Running")
	s.ok("label", "train", "keep=best", "draft-")
	s.ok("note", "train", "Longer warm-up next")
	release()
	job := s.await("train", "Complete")
	assert.Equal(t, map[string]string{"keep": "best"}, job.Labels)
	assert.Equal(t, "Longer warm-up next\n", s.ok("note", "train"))
	assert.Len(t, s.list("-l", "keep=best", "--search", "WARM-UP"), 1)
	assert.Empty(t, s.list("-l", "draft=yes"))
	assert.Empty(t, s.list("--search", "draft"))

	s.exits(2, "label", "train", "also=this", "not a key=1")
	s.exits(2, "label", "train", "keep")
	s.exits(2, "label", "train", "source=https://me:"+rand.Text()+"@example.com/data")
	s.exits(3, "note", "nosuch", "text")
	assert.Equal(t, "keep=best\n", s.ok("label", "train"))
}

func TestEveryKindOfColumnCanBeAskedForAndHasItsOwnHeading(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", reportsItsArguments)
	s.ok("run", "--name", "a", "train.py", "--lr", "1", "--seed", "1", "--name", "first")
	s.exits(2, "run", "--name", "b", "train.py", "--lr", "1", "--seed", "none", "--name", "second")

	assert.Equal(t, []string{"b second", "a first"}, s.sheet("name,param:name", "list"))
	assert.Equal(t, []string{"1 none ", "1 1 2"}, s.sheet("lr,seed,loss", "list", "-m", "lr", "-p", "param:seed", "-m", "disk:size"))
	// The group's newest job has no metrics, and one value has no spread.
	assert.Regexp(t, `loss +JOBS\n2 \(1\) +b a\n`, s.ok("list", "--group", "seed", "--group", "name"))
	assert.Contains(t, s.exits(0, "list", "-p", "sed", "-o", "csv").stderr, `did you mean "seed"?`)
}
