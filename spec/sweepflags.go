package spec

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
)

// SweepFlags holds the flags of `sweep` as typed. An empty field was not given.
type SweepFlags struct {
	Parameters                                      []string
	Minimize, Maximize, Use, Trials, Seed, Parallel string
	Search, Repeat, FirstRung, Budget, KeepBest     string
	StopEarly                                       bool
	// NoArgs keeps the parameters from being added to the arguments, and Hydra adds them as name=value.
	NoArgs, Hydra bool
}

// NewSweep returns the sweep of this name over the job, with its first trials.
func NewSweep(name string, template *Manifest, f SweepFlags) (*Sweep, error) {
	s := &Sweep{Objective: Objective{Use: UseLast}, Arguments: AsFlags}
	if f.Minimize+f.Maximize == "" {
		return nil, errOneObjective()
	}
	if len(f.Parameters) == 0 {
		return nil, Invalid("nothing to vary; give --param NAME=A,B or --param NAME=LOW..HIGH")
	}
	if f.NoArgs {
		s.Arguments = ""
	} else if f.Hydra {
		s.Arguments = AsOverrides
	}
	return s, s.Complete(name, template, f)
}

func errOneObjective() error {
	return Invalid("a sweep ranks by one metric; give either --minimize NAME or --maximize NAME")
}

// Complete lays the flags over what a file has defined, and makes the first trials. Until then NumTrials counts settings.
func (s *Sweep) Complete(name string, template *Manifest, f SweepFlags) error {
	if s.Name = name; f.Minimize != "" && f.Maximize != "" {
		return errOneObjective()
	}
	if err := s.readFlags(f); err != nil {
		return err
	}
	if s.Objective.Metric == "" && (s.Algorithm == Bayes || s.StopEarly != nil || s.KeepBest > 0) {
		return Invalid("the search must compare its trials, and has no metric; name one in the file, or give --minimize NAME or --maximize NAME")
	}
	if err := s.chooseAlgorithm(); err != nil {
		return err
	}
	if s.NumTrials *= s.Repeats(); s.NumTrials > MaxTrials {
		return Invalid("with --repeat that makes %d trials, and a sweep has up to %d", s.NumTrials, MaxTrials)
	}
	return s.expand(template)
}

func (s *Sweep) readFlags(f SweepFlags) error {
	type flag struct {
		name, value string
		store       func(string) error
	}
	objective := func(direction string) func(string) error {
		return func(metric string) error {
			s.Objective.Metric, s.Objective.Direction = metric, direction
			return checkMetricName(metric)
		}
	}
	flags := []flag{
		{"--minimize", f.Minimize, objective(Minimize)},
		{"--maximize", f.Maximize, objective(Maximize)},
		{"--use", f.Use, into(&s.Objective.Use, ParseUse)},
		{"--search", f.Search, into(&s.Algorithm, parseAlgorithm)},
		{"--trials", f.Trials, into(&s.NumTrials, wholeNumber(1, MaxTrials))},
		{"--parallel", f.Parallel, into(&s.Parallel, wholeNumber(1, MaxTrials))},
		{"--seed", f.Seed, into(&s.Seed, parseSeed)},
		{"--budget", f.Budget, into(&s.BudgetSeconds, ParseBudget)},
		{"--keep-best", f.KeepBest, into(&s.KeepBest, wholeNumber(1, MaxTrials))},
		{"--first-rung", f.FirstRung, s.setFirstRung},
	}
	for _, text := range f.Parameters {
		flags = append(flags, flag{"--param", text, s.addTyped})
	}
	if f.StopEarly {
		ensure(&s.StopEarly)
	}
	for _, given := range append(flags, flag{"--repeat", f.Repeat, s.addRepeat}) {
		if given.value == "" {
			continue
		}
		if err := given.store(given.value); err != nil {
			return Invalid("%s: %v", given.name, err)
		}
	}
	return nil
}

func (s *Sweep) setFirstRung(text string) (err error) {
	if s.StopEarly == nil {
		return errors.New("it has no effect without --stop-early; add that")
	}
	s.StopEarly.FirstRung, err = wholeNumber(1, maxRung)(text)
	return err
}

const maxRung = 1_000_000_000

func (s *Sweep) addTyped(text string) error {
	p, err := parseParameter(text)
	if err != nil {
		return err
	}
	return s.add(p)
}

func (s *Sweep) addRepeat(text string) error {
	p, err := parseParameter(text)
	if err != nil {
		return err
	}
	if p.count() < 2 || p.count() > MaxTrials {
		return fmt.Errorf("%q is not a list of two or more values; write one such as seed=0,1,2", text)
	}
	repeat := Parameter{Name: p.Name}
	for i := range p.count() {
		repeat.Choices = append(repeat.Choices, p.at(i))
	}
	s.Repeat = p.Name
	return s.add(repeat)
}

// chooseAlgorithm also settles the number of settings.
func (s *Sweep) chooseAlgorithm() error {
	const ranges = "a range is written LOW..HIGH or log:LOW..HIGH"
	combinations := s.Combinations()
	continuous := slices.IndexFunc(s.Parameters, func(p Parameter) bool { return p.count() == 0 })
	if s.Algorithm == "" && (s.NumTrials > 0 || s.BudgetSeconds > 0 && continuous >= 0) {
		s.Algorithm = Random
	}
	switch s.Algorithm = cmp.Or(s.Algorithm, Grid); {
	case s.NumTrials > combinations:
		return Invalid("--trials %d is more than the parameters' %d different combinations; leave it out to try them all (%s)", s.NumTrials, combinations, ranges)
	case s.Algorithm != Grid && s.NumTrials == 0 && s.BudgetSeconds == 0 && !s.openEnded:
		return Invalid("--search %s does not end by itself; add --trials N or --budget TIME", s.Algorithm)
	case s.Algorithm != Grid:
		s.chooseSeed()
	case continuous >= 0:
		return Invalid("--param %s is a range, which a grid cannot cover; add --trials N to draw from it", s.Parameters[continuous].Name)
	case s.Seed != nil:
		return Invalid("--seed has no effect on a grid; add --trials N for a random search, or give the job its own seed after the script")
	case s.NumTrials == 0 && combinations > MaxTrials:
		return Invalid("the grid has more than %d combinations; give fewer values, or add --trials N to draw from it", MaxTrials)
	case s.NumTrials == 0:
		s.NumTrials = combinations
	}
	if s.openEnded = s.NumTrials == 0; s.openEnded {
		s.NumTrials = s.MostTrials() / s.Repeats()
	} else if s.Algorithm == Bayes && s.Parallel == 0 {
		// Trials that all ran at once could not learn from each other.
		s.Parallel = (s.NumTrials + 3) / 4 * s.Repeats()
	}
	return nil
}

// chooseSeed picks a seed if there is none, so that every search can be repeated.
func (s *Sweep) chooseSeed() {
	if s.Seed == nil {
		s.Seed = new(rand.Int64N(1_000_000))
	}
}

func parseAlgorithm(text string) (string, error) {
	if known := []string{Grid, Random, Bayes}; !slices.Contains(known, text) {
		return "", fmt.Errorf("%q is not a way to search; %s", text, Suggest(text, known))
	}
	return text, nil
}

// ParseBudget reads a time such as 8h, and returns its seconds.
func ParseBudget(text string) (float64, error) {
	budget, err := ParseDuration(text)
	if err == nil && budget == 0 {
		err = errors.New("no trial could start within no time; give one such as 8h")
	}
	return budget.Seconds(), err
}

func parseSeed(text string) (*int64, error) {
	seed, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%q is not a whole number", text)
	}
	return &seed, nil
}
