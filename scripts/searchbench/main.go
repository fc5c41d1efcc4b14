// Command searchbench counts the epochs that three searches spend to reach the loss of 40 random trials:
// Handcar's random search, Optuna's defaults, and `--search bayes --stop-early`.
//
// The target is the median, over the seeds, of the best final loss among 40 random trials. A search reaches it when a trial
// that ran all its epochs ends at or below it. Handcar's searches are its own NextPoint and Halving, one trial at a
// time. The models are really trained, but not as jobs, so a trial stops exactly at its rung.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"handcar/runner/sweep"
	"handcar/runner/sweep/optuna"
	"handcar/spec"
	"handcar/store"
)

const (
	epochs, randomTrials = 27, 40
	// limit is where a search is given up.
	limit = epochs * randomTrials
)

var models = []struct{ name, space string }{
	// The defaults were tuned on these.
	{"classifier", "lr=log:1e-4..1.0 decay=log:1e-6..1.0 width=log:4..128 batch=log:16..256"},
	{"autoencoder", "lr=log:1e-5..0.1 decay=log:1e-6..1.0 width=log:8..128 batch=log:32..512"},
	{"boosting", "lr=log:1e-3..1.0 depth=1..8 leaf=log:1..64 subsample=0.3..1.0"},
	{"digits", "lr=log:1e-5..0.1 decay=log:1e-6..1.0 width=log:16..256 batch=log:16..256 dropout=0.0..0.7"},
	{"photo", "lr=log:1e-5..0.1 decay=log:1e-6..1.0 width=log:8..96 batch=log:32..512 layers=1..3"},
	{"code", "lr=log:1e-4..1.0 decay=log:1e-6..0.1 width=log:16..128 batch=log:32..512 momentum=0.0..0.99 dropout=0.0..0.5"},
	{"mnist", "lr=log:1e-4..1.0 decay=log:1e-6..0.1 width=log:16..256 batch=log:32..512 momentum=0.0..0.99 dropout=0.0..0.7"},
	{"diamonds", "lr=log:1e-5..0.1 decay=log:1e-6..0.1 width=log:8..128 batch=log:32..512 layers=1..3"},
	{"text", "lr=log:1e-5..0.1 decay=log:1e-4..1.0 width=log:16..256 batch=log:32..512 dropout=0.0..0.5"},
	// These are held out. To change a default after seeing how it does on one is to move that one above.
	{"housing", "lr=log:1e-5..0.1 decay=log:1e-6..0.1 width=log:8..128 batch=log:32..512 layers=1..3"},
	{"denoiser", "lr=log:1e-5..0.1 decay=log:1e-6..0.1 width=log:8..128 batch=log:32..512"},
	{"cut", "lr=log:1e-4..1.0 decay=log:1e-6..0.1 width=log:16..128 batch=log:32..512 momentum=0.0..0.99 dropout=0.0..0.5"},
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// trainer is the process of bench.py.
type trainer struct {
	requests *json.Encoder
	answers  io.Reader
}

func (t trainer) ask(request map[string]any) (answer float64) {
	must(0, t.requests.Encode(request))
	must(fmt.Fscanln(t.answers, &answer))
	return answer
}

// train runs a trial for as long as goOn says, and returns its curve.
func (t trainer) train(s *spec.Sweep, point spec.Point, goOn func([]store.Point) bool) (curve []store.Point) {
	setting := map[string]string{}
	for i, value := range s.Values(point) {
		setting[s.Parameters[i].Name] = value
	}
	for request := map[string]any{"model": s.Name, "setting": setting}; ; request = map[string]any{} {
		if curve = append(curve, store.Point{Value: store.Value(t.ask(request))}); len(curve) == epochs || !goOn(curve) {
			return curve
		}
	}
}

func (t trainer) finalLosses(s *spec.Sweep) (losses []float64) {
	for _, point := range s.Points(randomTrials) {
		final := t.train(s, point, func([]store.Point) bool { return true })[epochs-1].Value
		if !final.Finite() {
			final = store.Value(math.Inf(1))
		}
		losses = append(losses, float64(final))
	}
	return losses
}

func (t trainer) searchByHandcar(s *spec.Sweep, target float64, sampler *optuna.Sampler) (spent int) {
	var trials []store.Trial
	var defeats map[int]sweep.Defeat
	// As in a sweep, nothing is judged until a trial has completed.
	rule, curves := sweep.NewHalving(*s, 0), map[int][]store.Point{}
	judge := func(number int, curve []store.Point) (passes bool) {
		curves[number] = curve
		marks := map[int][]sweep.Mark{}
		for number, curve := range curves {
			marks[number] = rule.Marks(curve, len(curve) == epochs)
		}
		defeats = rule.Defeats(marks)
		return defeats[number].Rung == 0
	}
	for number := 1; spent <= limit; number++ {
		point := s.Points(1)[0]
		if number > 1 {
			point = must(sweep.NextPoint(context.Background(), *s, number, trials, defeats, sampler))
		}
		curve := t.train(s, point, func(curve []store.Point) bool { return judge(number, curve) })
		trial := store.Trial{Number: number, Point: point, Status: store.Stopped, StoppedEarly: true, HasValue: true, Last: curve[len(curve)-1].Value}
		if spent += len(curve); len(curve) == epochs {
			if trial.Status, trial.StoppedEarly = store.Complete, false; float64(trial.Last) <= target {
				return spent
			}
			if trial.Last.Finite() {
				rule = sweep.NewHalving(*s, epochs)
			}
		}
		judge(number, curve)
		trials = append(trials, trial)
	}
	return spent
}

func median[T int | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func shown(spent int) string {
	if spent > limit {
		return ">" + strconv.Itoa(limit)
	}
	return strconv.Itoa(spent)
}

func cell(spent []int) string {
	var each []string
	for _, one := range spent {
		each = append(each, shown(one))
	}
	return shown(median(spent)) + " (" + strings.Join(each, ", ") + ")"
}

// ratio is only a bound where a search was given up.
func ratio(theirs, ours []int) string {
	a, b := median(theirs), median(ours)
	bound := map[[2]bool]string{{true, false}: ">", {false, true}: "<"}[[2]bool{a > limit, b > limit}]
	if a > limit && b > limit {
		return "unknown"
	}
	return fmt.Sprintf("%s%.1f", bound, float64(min(a, limit))/float64(min(b, limit)))
}

func main() {
	python := flag.String("python", "python3", "a Python with the packages of requirements.txt")
	seeds := flag.Int("seeds", 7, "the number of seeds, best odd")
	firstRung := flag.String("first-rung", "", "as for `handcar sweep`")
	only := flag.String("model", "", "run only these models, with commas between")
	recordings := flag.String("recordings", "", "keep the learning curves in this file, and train only what it lacks; remove it when a model changes")
	flag.Parse()
	process := exec.Command(*python, "-B", "scripts/searchbench/bench.py")
	if *recordings != "" {
		process.Args = append(process.Args, *recordings)
	}
	process.Stderr, process.Env = os.Stderr, append(os.Environ(), "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1")
	requests := must(process.StdinPipe())
	t := trainer{json.NewEncoder(requests), must(process.StdoutPipe())}
	must(0, process.Start())
	defer func() { must(0, errors.Join(requests.Close(), process.Wait())) }()
	sampler := &optuna.Sampler{Find: func(context.Context) (string, error) { return *python, nil }}
	defer sampler.Close()

	fmt.Println("| Model | Target | Random | Optuna's defaults | Handcar | Random ÷ Handcar | Optuna ÷ Handcar |\n|---|---|---|---|---|---|---|")
	for _, model := range models {
		if *only != "" && !slices.Contains(strings.Split(*only, ","), model.name) {
			continue
		}
		define := func(seed int, flags spec.SweepFlags) *spec.Sweep {
			flags.Parameters, flags.Minimize, flags.Seed, flags.Parallel = strings.Fields(model.space), "loss", strconv.Itoa(seed+1), "1"
			flags.Trials = strconv.Itoa(limit)
			return must(spec.NewSweep(model.name, spec.NewManifest("train.py", nil), flags))
		}
		finals, bests := make([][]float64, *seeds), make([]float64, *seeds)
		for seed := range *seeds {
			finals[seed] = t.finalLosses(define(seed, spec.SweepFlags{Search: spec.Random}))
			bests[seed] = slices.Min(finals[seed])
		}
		target := median(bests)
		var random, theirs, ours []int
		for seed := range *seeds {
			reached := slices.IndexFunc(append(finals[seed], target), func(loss float64) bool { return loss <= target })
			s := define(seed, spec.SweepFlags{Search: spec.Bayes, StopEarly: true, FirstRung: *firstRung})
			random, ours = append(random, (reached+1)*epochs), append(ours, t.searchByHandcar(s, target, sampler))
			theirs = append(theirs, int(t.ask(map[string]any{
				"model": model.name, "parameters": s.Parameters, "seed": seed + 1, "epochs": epochs, "limit": limit, "target": target,
			})))
		}
		fmt.Printf("| %s | %.4g | %s | %s | %s | %s | %s |\n", model.name, target, cell(random), cell(theirs), cell(ours), ratio(random, ours), ratio(theirs, ours))
	}
}
