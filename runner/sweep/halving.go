package sweep

import (
	"cmp"
	"math"
	"slices"

	"handcar/spec"
	"handcar/store"
)

// Defaults of early stopping.
const (
	defaultFactor = 3
	// The first rung lies this far into a whole training, and no rung lies beyond the last.
	firstRungShare, lastRungShare = 1.0 / 27, 0.75
)

// Halving is the rule of asynchronous successive halving (ASHA). Rungs are counts of the objective's reports,
// each a factor above the last. A trial passes a rung if it is among the best of those that have reached it so far.
// A rival that has since got worse again, as one does that overfits or diverges, is ahead of nobody. Otherwise such fast
// starters would keep out the slow ones that end better.
//
// The verdicts follow from the trials' curves alone, and not from when anyone looked at them. So they need not
// be stored, and a seed gives the same search however soon a losing trial is really stopped.
type Halving struct {
	objective spec.Objective
	factor    float64
	// firstRung is 0 while nothing can be judged.
	firstRung, lastRung int
}

// NewHalving returns a sweep's rule. length is the number of reports in a whole training, or 0 if none has ended yet.
func NewHalving(s spec.Sweep, length int) Halving {
	if s.StopEarly == nil {
		return Halving{}
	}
	h := Halving{objective: s.Objective, factor: cmp.Or(s.StopEarly.Factor, defaultFactor), firstRung: s.StopEarly.FirstRung, lastRung: math.MaxInt}
	if length > 0 {
		h.firstRung = cmp.Or(h.firstRung, max(1, int(math.Round(firstRungShare*float64(length)))))
		// Stopping a trial that is nearly done saves little, and may cut short the saving of its model.
		h.lastRung = min(max(h.firstRung, int(lastRungShare*float64(length))), length-1)
	}
	return h
}

// Mark is how a trial stood at a rung.
type Mark struct {
	Rung  int
	Value store.Value
	Time  store.Time
	// Leeway is how far behind a rival the trial may be, and still count as level with it.
	Leeway float64
}

// end is the Rung of a complete trial's last mark, at which nobody is judged.
const end = math.MaxInt

// Marks returns how a curve stood at each rung that it has reached, and if it is complete, at its end.
func (h Halving) Marks(curve []store.Point, complete bool) (marks []Mark) {
	var latest store.Time
	add := func(rung int, upTo []store.Point) {
		latest = max(latest, upTo[len(upTo)-1].Time) // a clock may step back
		mark := Mark{Rung: rung, Value: h.valueAt(upTo), Time: latest}
		// Those that pass the first rung lie close together. A gap that is smaller than the trial's own last change may be
		// noise, as under a learning rate that has yet to decay.
		if len(marks) > 0 {
			if change := mark.Value - h.valueAt(upTo[:len(upTo)-tenthOf(upTo)]); change.Finite() {
				mark.Leeway = math.Abs(float64(change))
			}
		}
		marks = append(marks, mark)
	}
	for rung := h.firstRung; rung > 0 && rung <= min(len(curve), h.lastRung); rung = max(rung+1, int(min(float64(rung)*h.factor, math.MaxInt32))) {
		add(rung, curve[:rung])
	}
	if complete && len(marks) > 0 {
		add(end, curve)
	}
	return marks
}

func tenthOf(curve []store.Point) int { return max(1, len(curve)/10) }

// valueAt takes the mean of the last tenth, since a value that is reported for each batch is mostly noise.
func (h Halving) valueAt(curve []store.Point) (value store.Value) {
	if h.objective.Use == spec.UseBest {
		return slices.MinFunc(curve, func(a, b store.Point) int {
			return cmp.Compare(lossOf(h.objective, a.Value), lossOf(h.objective, b.Value))
		}).Value
	}
	recent := curve[len(curve)-tenthOf(curve):]
	for _, point := range recent {
		value += point.Value / store.Value(len(recent))
	}
	return value
}

// lossOf is lower for a better value, and infinite for one that is not finite.
func lossOf(objective spec.Objective, value store.Value) float64 {
	if !value.Finite() {
		return math.Inf(1)
	}
	return objective.Loss(float64(value))
}

// Defeat is the rung that a trial did not pass.
type Defeat struct {
	Mark
	// Place is the trial's among the Rivals that had reached the rung, itself included.
	Place, Rivals int
}

// course is how a trial has done up to some time.
type course struct{ lowest, latest float64 }

// Defeats judges trials by their marks, in the order in which those were reached. Both maps are by trial number.
func (h Halving) Defeats(marks map[int][]Mark) map[int]Defeat {
	type arrival struct {
		Mark
		number int
		loss   float64
		course *course
	}
	var arrivals []arrival
	for number, reached := range marks {
		own := &course{lowest: math.Inf(1)}
		for _, mark := range reached {
			arrivals = append(arrivals, arrival{mark, number, lossOf(h.objective, mark.Value), own})
		}
	}
	slices.SortFunc(arrivals, func(a, b arrival) int { return cmp.Or(cmp.Compare(a.Time, b.Time), a.number-b.number, a.Rung-b.Rung) })
	defeats, rivals := map[int]Defeat{}, map[int][]arrival{}
	for _, a := range arrivals {
		if _, out := defeats[a.number]; out {
			continue
		}
		if a.course.lowest, a.course.latest = min(a.course.lowest, a.loss), a.loss; a.Rung == end {
			continue
		}
		rivals[a.Rung] = append(rivals[a.Rung], a)
		ahead := 0
		for _, rival := range rivals[a.Rung] {
			if rival.loss < a.loss-a.Leeway && rival.course.latest == rival.course.lowest {
				ahead++
			}
		}
		if count := len(rivals[a.Rung]); ahead >= max(1, int(float64(count)/h.factor)) || !a.Value.Finite() {
			defeats[a.number] = Defeat{a.Mark, ahead + 1, count}
		}
	}
	return defeats
}

// Leads reports whether a trial is ahead of all its rivals at the highest rung that it has reached.
func (h Halving) Leads(number int, marks map[int][]Mark) bool {
	level, rivals := len(marks[number])-1, 0
	for other, reached := range marks {
		if other == number || level < 0 || level >= len(reached) || reached[level].Rung == end {
			continue
		}
		if rivals++; lossOf(h.objective, reached[level].Value) <= lossOf(h.objective, marks[number][level].Value) {
			return false
		}
	}
	return rivals > 0
}

func (h Halving) sameRungs(other Halving) bool {
	return h.firstRung == other.firstRung && h.lastRung == other.lastRung && h.factor == other.factor
}
