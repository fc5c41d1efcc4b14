package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"handcar/store"
)

var isolationSeeds = flag.Int("isolation-seeds", 5, "random projects for each kind of host")

// vandal prints all that the job sees, and then damages it at random.
const vandal = `import json, os, random, sys
seen = {}
for name, root in (("project", "."), ("dataset", os.environ["HANDCAR_DATASET"])):
    for folder, _, files in os.walk(root, followlinks=True):
        for path in (os.path.join(folder, file) for file in files):
            if os.path.exists(path):
                seen[os.path.normpath(os.path.join(name, os.path.relpath(path, root)))] = (path, open(path).read())
with open(os.environ["HANDCAR_OUTPUT"] + "/seen.json", "w") as out:
    json.dump({name: text for name, (_, text) in seen.items()}, out)
random.seed(sys.argv[1])
paths = sorted(path for path, _ in seen.values())
for path in [path for path in paths if "/many/" not in path] + random.sample(paths, 3):
    if os.path.exists(path):
        os.chmod(path, 0o666)
        action = random.choice(["w", "r+", "a", "remove", "rename", "truncate"])
        if action == "remove": os.remove(path)
        elif action == "rename": os.rename(path, path + ".old")
        elif action == "truncate": os.truncate(path, 0)
        else: open(path, action).write("damaged")
`

// randomInputs is a project, a dataset, and a folder outside both that links lead to.
type randomInputs struct {
	*sandbox
	*rand.Rand
	roots map[string]string
	files []string
}

func (r *randomInputs) pick(choices ...string) string { return choices[r.IntN(len(choices))] }

// text has a size around a budget of a few thousand bytes.
func (r *randomInputs) text() string {
	return strings.Repeat(strconv.Itoa(r.IntN(10)), []int{0, 1, 50, 900, 3000}[r.IntN(5)]) + strconv.Itoa(r.Int())
}

func (r *randomInputs) addFile(root string) {
	folder := r.pick("", "data", "out", "checkpoints/run 1", "src/models", "logs", "data/images")
	r.files = append(r.files, r.write(filepath.Join(r.roots[root], folder, r.pick("a", "b", "best")+r.pick(".py", ".pt", ".csv", ".env", ".yaml")), r.text()))
}

func newRandomInputs(s *sandbox, seed int, many bool) *randomInputs {
	r := &randomInputs{sandbox: s, Rand: rand.New(rand.NewPCG(11, uint64(seed))), roots: map[string]string{}}
	for _, root := range []string{"project", "dataset", "outside"} {
		r.roots[root] = s.outside(fmt.Sprint(seed, "/", root))
		for range 1 + r.IntN(6) {
			r.addFile(root)
		}
	}
	s.dir = r.roots["project"]
	r.write(".gitignore", r.pick("", "data/\n", "*.pt\n!best.pt\n", "out\nlink*\n", "*\n"))
	for i := range r.IntN(5) {
		link, target := filepath.Join(r.roots[r.pick("project", "dataset")], fmt.Sprint("link", i)), r.pick(append(r.files, r.roots["outside"], r.roots["outside"])...)
		if r.IntN(2) == 0 {
			target, _ = filepath.Rel(filepath.Dir(link), target)
		}
		require.NoError(s.t, os.Symlink(target, link))
	}
	if many {
		r.writeMany(filepath.Join(r.roots[r.pick("project", "dataset")], "many"))
	}
	return r
}

// contents reads the named roots as a job should see them, with links followed.
func (r *randomInputs) contents(roots ...string) map[string]string {
	found := map[string]string{}
	var visit func(name, path string)
	visit = func(name, path string) {
		if data, err := os.ReadFile(path); err == nil {
			found[name] = string(data)
		}
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			visit(name+"/"+entry.Name(), path+"/"+entry.Name())
		}
	}
	for _, root := range roots {
		visit(root, r.roots[root])
	}
	return found
}

// edit returns the file that it has rewritten with its size and time kept, replaced, or added.
func (r *randomInputs) edit() string {
	file := r.pick(r.files...)
	info, err := os.Stat(file)
	require.NoError(r.t, err)
	switch r.IntN(3) {
	case 0:
		r.write(file, strings.Repeat("x", int(info.Size())))
		require.NoError(r.t, os.Chtimes(file, info.ModTime(), info.ModTime()))
	case 1:
		require.NoError(r.t, os.Rename(r.write(r.outside("new"), r.text()), file))
	default:
		r.addFile(r.pick("project", "dataset", "outside"))
		file = r.files[len(r.files)-1]
	}
	return file
}

// requireSawOrNamed requires that a job saw its submit's files, or failed and named one that was edited.
func (r *randomInputs) requireSawOrNamed(name string, want map[string]string, edited []string) (saw bool) {
	r.finish(r.command("wait", name))
	job := r.get(name)
	if job.Status != store.Complete {
		require.Contains(r.t, job.Message, "over the budget")
		require.True(r.t, slices.ContainsFunc(edited, func(file string) bool { return strings.Contains(job.Message, file) }), job.Message)
		return false
	}
	var seen map[string]string
	require.NoError(r.t, json.Unmarshal([]byte(r.read(job.OutputDir, "seen.json")), &seen))
	require.Equal(r.t, want, seen, name)
	return true
}

func TestRandomJobsSeeTheirSubmitAndNeverTouchTheOriginals(t *testing.T) {
	onEachHost(t, func(s *sandbox, kind hostKind) {
		outcomes := map[string]int{}
		for seed := range *isolationSeeds {
			s.t.Log("seed", seed)
			many := kind.mounts && seed%5 == 0
			r := newRandomInputs(s, seed, many)
			s.ok("config", "set", "input-budget", map[bool]string{true: "1Mi", false: r.pick("2000", "6000", "12000", "24000")}[many])
			submitted, editedSince := map[string]map[string]string{}, map[string][]string{}
			for i := range 3 {
				name := fmt.Sprintf("job-%d-%d", seed, i)
				got := s.finish(s.command("run", "--suspend", "-d", "--name", name, "--dataset", r.roots["dataset"], "--", "python", "-c", vandal, name))
				if got.code == 0 {
					submitted[name] = r.contents("project", "dataset")
				} else {
					require.False(s.t, kind.mounts, got.stderr)
					require.Contains(s.t, got.stderr, "cannot be stored within the input budget")
					outcomes["refused"]++
				}
				file := r.edit()
				for name := range submitted {
					editedSince[name] = append(editedSince[name], file)
				}
			}
			originals, names := r.contents("project", "dataset", "outside"), slices.Sorted(maps.Keys(submitted))
			for _, name := range names {
				s.ok("resume", name)
			}
			for i, name := range names {
				saw := r.requireSawOrNamed(name, submitted[name], editedSince[name])
				outcomes[map[bool]string{true: "saw", false: "failed"}[saw]]++
				if saw && i == 0 {
					s.ok("rerun", name, "-d", "--name", name+"-again")
					require.True(s.t, r.requireSawOrNamed(name+"-again", submitted[name], nil))
				}
			}
			require.Equal(s.t, originals, r.contents("project", "dataset", "outside"))
		}
		s.t.Log(outcomes)
		require.Positive(s.t, outcomes["saw"])
	})
}
