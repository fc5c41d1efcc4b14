package e2e

import (
	"bufio"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

// guideCommands returns the lines of docs/guide.md's sh blocks: those under one heading, or with "" all.
func guideCommands(t *testing.T, heading string) (commands []string) {
	page, err := os.ReadFile(filepath.Join(repository, "docs", "guide.md"))
	require.NoError(t, err)
	section, fence := "", ""
	for line := range strings.Lines(string(page)) {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "```") && fence == "":
			fence = line
		case line == "```":
			fence = ""
		case fence == "" && strings.HasPrefix(line, "## "):
			section = line[len("## "):]
		case fence == "```sh" && (heading == "" || heading == section):
			commands = append(commands, line)
		}
	}
	require.NotEmpty(t, commands, "the guide has no commands under %q", heading)
	return commands
}

// reader follows the guide. It types each command into a shell, and expects success unless the line ends in "# fails".
type reader struct {
	*sandbox
	// instead holds, by how a command begins, what the reader does beyond typing it.
	instead map[string]func(command string)
}

func (r *reader) follow(commands []string) {
	for _, command := range commands {
		do := func(command string) { r.typeIn(command) }
		for start, special := range r.instead {
			if strings.HasPrefix(command, start) {
				do = special
				delete(r.instead, start)
			}
		}
		do(command)
	}
	for start := range r.instead {
		r.t.Errorf("the guide no longer has a command that begins with %q", start)
	}
}

func (r *reader) typeIn(command string) result {
	r.t.Helper()
	outcome := r.finish(r.program("bash", "-ec", command))
	require.Equal(r.t, strings.HasSuffix(command, "# fails"), outcome.code != 0, "%s\n%s%s", command, outcome.stdout, outcome.stderr)
	return outcome
}

// shows returns a step that checks what its command prints.
func (r *reader) shows(pattern string) func(string) {
	return func(command string) {
		outcome := r.typeIn(command)
		assert.Regexp(r.t, pattern, outcome.stdout+outcome.stderr, command)
	}
}

// interruptions is Python for a training script, which calls it after each step. Between two checkpoints, it makes
// the guide's job "long" wait to be suspended, and its job "sturdy" crash.
const interruptions = `
def interrupt(step):
    import os, pathlib, time
    if step == 25 and os.environ["HANDCAR_ATTEMPT"] == "1":
        if os.environ["HANDCAR_JOB"] == "sturdy":
            raise SystemExit(1)
        if os.environ["HANDCAR_JOB"] == "long":
            pathlib.Path(os.environ["HOME"], "between-checkpoints").write_text("yes")
            time.sleep(3600)
`

func (r *reader) suspendBetweenCheckpoints(command string) {
	r.eventually("the job is between two checkpoints", func() bool {
		if r.get("long").Status.Finished() {
			require.FailNow(r.t, "the job has ended", r.ok("logs", "long"))
		}
		_, err := os.Stat(filepath.Join(r.getenv("HOME"), "between-checkpoints"))
		return err == nil
	})
	r.typeIn(command)
}

// assertContinuedLikeUnbroken compares the losses of each way to continue with those of one whole run.
func (r *reader) assertContinuedLikeUnbroken() {
	r.ok("run", "--name", "unbroken", "train.py", "--max_steps", "60", "--save_steps", "20")
	type loss struct {
		step  int64
		value store.Value
	}
	lossesOf := func(job string) (losses []loss) {
		for _, point := range decode[map[string][]store.Point](r.sandbox, "metrics", job, "loss")["loss"] {
			losses = append(losses, loss{point.Step, point.Value})
		}
		return losses
	}
	whole := lossesOf("unbroken")
	require.Len(r.t, whole, 60)
	require.Less(r.t, whole[59].value, whole[0].value)
	// Steps 21 to 25 come twice, since they followed the checkpoint. A job that began anew would repeat them all.
	assert.Equal(r.t, slices.Concat(whole[:25], whole[20:]), lossesOf("long"))
	assert.Equal(r.t, slices.Concat(whole[:25], whole[20:]), lossesOf("sturdy"))
	assert.Equal(r.t, whole[40:], lossesOf("fixed"))
}

func TestTheGuideWorksAsWritten(t *testing.T) {
	t.Parallel()
	r := &reader{sandbox: newSandbox(t)}
	user := r.getenv("HOME")
	r.dir = repository
	r.instead = map[string]func(string){
		"cd ~/tour":                       func(string) { r.dir = filepath.Join(user, "tour") },
		"handcar metrics first":           r.shows(`(?m)^loss .* 40$`),
		"handcar logs oops":               r.shows("OverflowError"),
		"handcar diff first oops":         r.shows("--learning_rate 1e6"),
		"handcar suspend long":            r.suspendBetweenCheckpoints,
		"handcar outputs long":            r.shows("out/checkpoint-20/"),
		"handcar list -l night=1 --group": r.shows("±"),
		"handcar sweep":                   r.shows("Winner: tune-3"),
		"handcar rerun slower": func(command string) {
			script := strings.Replace(r.read(r.dir, "train.py"), "args = parser", "print('edited')"+interruptions+"args = parser", 1)
			r.write("train.py", script+"    interrupt(step)\n")
			r.shows("(?m)^edited")(command)
		},
		"handcar attach inspect": func(command string) {
			w := r.inWindow(strings.Fields(command)[1:3]...)
			w.awaitText("(Pdb) ")
			w.press("p args.learning_rate\r")
			w.awaitText("1000000.0")
			w.press(controlBackslash)
			w.assertExit(0)
		},
		"handcar ui": func(command string) {
			server := r.program("bash", "-c", "exec "+command)
			out, err := server.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, server.Start())
			link, _ := bufio.NewReader(out).ReadString('\n')
			assert.Contains(t, link, "http://")
			require.NoError(t, server.Process.Signal(os.Interrupt))
			assert.NoError(t, server.Wait())
		},
		"handcar import": func(command string) {
			r.assertContinuedLikeUnbroken()
			r.sandbox = newSandbox(t)
			r.setenv("HOME", user)
			r.typeIn(command)
		},
	}
	r.follow(guideCommands(t, ""))

	assert.Equal(t, r.ok("logs", "first"), r.ok("logs", "again"))
	assert.FileExists(t, filepath.Join(user, "first", "checkpoint-40", "state.json"))
	assert.FileExists(t, filepath.Join(user, "best", "state.json"))
	assert.Contains(t, r.read(user, "results.csv"), "tune-3")
	assert.NoDirExists(t, filepath.Join(user, "tour", "out"))
}
