package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// SweepLabel holds, on each trial, the name of its sweep.
const SweepLabel = "sweep"

// MaxTrials bounds one sweep.
const MaxTrials = 5000

// The words of a sweep's definition.
const (
	Grid, Random, Bayes = "grid", "random", "bayes"
	Minimize, Maximize  = "minimize", "maximize"
	UseLast, UseBest    = "last", "best"
)

// Sweep is a search over a job's parameters. A setting is one value for each of them. It takes one trial, or
// with Repeat several that follow each other.
type Sweep struct {
	ID
	Objective Objective `json:"objective"`
	// Algorithm is Grid, Random or Bayes. A grid has no Seed.
	Algorithm  string      `json:"algorithm"`
	Seed       *int64      `json:"seed,omitempty"`
	Parameters []Parameter `json:"parameters"`
	// Repeat names the last parameter, if every setting is run with each of its choices.
	Repeat    string `json:"repeat,omitempty"`
	NumTrials int    `json:"numTrials"`
	// Parallel bounds the trials that run at once; 0 leaves that to the queue.
	Parallel  int            `json:"parallelTrials,omitempty"`
	StopEarly *EarlyStopping `json:"stopEarly,omitempty"`
	// BudgetSeconds is for how long trials may start, from when the first one does.
	BudgetSeconds float64 `json:"budgetSeconds,omitempty"`
	// KeepBest, unless 0, is the number of settings whose outputs stay.
	KeepBest int `json:"keepBest,omitempty"`
	// MaxFailures is how many trials may fail before the sweep does.
	MaxFailures *int `json:"maxFailures,omitempty"`
	// Arguments says how parameters are added to a trial's arguments. It is empty if they are not.
	Arguments ArgumentForm `json:"arguments,omitempty"`

	// Jobs holds the manifests of the trials that are submitted at once, and Notices what the user is told then.
	Jobs    []*Manifest `json:"-"`
	Notices []string    `json:"-"`

	template *Manifest
	// openEnded is set when no number of trials was given, and NumTrials is only the limit.
	openEnded bool
}

// Objective is what ranks a sweep's trials.
type Objective struct {
	// Metric is empty only for a W&B file that names none. Nothing is ranked then.
	Metric string `json:"metric"`
	// Direction is Minimize or Maximize.
	Direction string `json:"direction"`
	// Use is UseLast or UseBest: which of a trial's values counts.
	Use string `json:"use"`
	// Target is a value that is good enough to end the sweep.
	Target *float64 `json:"target,omitempty"`
	// Others are metrics that are picked from the output too, and rank nothing.
	Others []string `json:"others,omitempty"`
}

// Loss turns a value of the objective so that lower is better.
func (o Objective) Loss(value float64) float64 {
	if o.Direction == Maximize {
		return -value
	}
	return value
}

// EarlyStopping holds the settings of asynchronous successive halving. Zero stands for a default.
type EarlyStopping struct {
	// FirstRung counts the reports of the objective after which a trial is first judged.
	FirstRung int `json:"firstRung,omitempty"`
	// Factor is the ratio of one rung to the one before, and of the trials that reach a rung to those that pass.
	Factor float64 `json:"factor,omitempty"`
}

// ParseUse reads UseLast or UseBest.
func ParseUse(text string) (string, error) {
	if text != UseLast && text != UseBest {
		return "", Invalid("%q is not a way to rank; use %s or %s", text, UseLast, UseBest)
	}
	return text, nil
}

// Repeats is the number of trials that each setting takes.
func (s *Sweep) Repeats() int {
	if s.Repeat == "" {
		return 1
	}
	return len(s.Parameters[len(s.Parameters)-1].Choices)
}

// Searched returns the parameters that make up a setting.
func (s *Sweep) Searched() []Parameter {
	if s.Repeat == "" {
		return s.Parameters
	}
	return s.Parameters[:len(s.Parameters)-1]
}

// Place says which setting a trial belongs to, and which repeat of it the trial is. Both count from 0.
func (s *Sweep) Place(number int) (setting, repeat int) {
	return (number - 1) / s.Repeats(), (number - 1) % s.Repeats()
}

// MostTrials is how far the sweep can be extended.
func (s *Sweep) MostTrials() int { return min(s.Combinations(), MaxTrials/s.Repeats()) * s.Repeats() }

// expand makes a job of the template for each trial that is certain to be wanted. Where that depends on
// results or on the time, it makes only the first.
func (s *Sweep) expand(template *Manifest) error {
	if err := s.checkTemplate(template); err != nil {
		return err
	}
	for _, metric := range append([]string{s.Objective.Metric}, s.Objective.Others...) {
		picks := lines(template.Annotations[noteMetric])
		if metric != "" && !slices.ContainsFunc(picks, func(pick string) bool { return strings.HasPrefix(pick+"=", metric+"=") }) {
			template.annotate(noteMetric, strings.Join(append(picks, metric), "\n"))
		}
	}
	s.Namespace, s.template, s.Jobs = template.namespace(), template, nil
	count := s.NumTrials
	if s.Algorithm == Bayes || s.BudgetSeconds > 0 || s.openEnded {
		count = 1
	}
	for _, point := range s.Points(count) {
		s.Jobs = append(s.Jobs, s.trialAt(point))
	}
	return s.Rename(s.Name)
}

func (s *Sweep) trialAt(point Point) *Manifest {
	trial := &Manifest{TrainJob: *s.template.DeepCopy(), origin: s.template.origin, eitherKind: s.template.eitherKind}
	trial.origin.flags = maps.Clone(trial.origin.flags)
	s.deliver(trial.trainer(), s.Values(point))
	return trial
}

func (s *Sweep) checkTemplate(m *Manifest) error {
	if _, given := m.Labels[SweepLabel]; given {
		return m.origin.invalid(itemPath("metadata.labels", SweepLabel), "the label %s holds the sweep's name; choose another key", SweepLabel)
	}
	for key, why := range map[string]string{noteInPlace: "trials would overwrite each other's files", notePrepareOnly: "no trial would train"} {
		if set, _ := parseBool(m.Annotations[key]); set {
			return m.origin.invalid(notePath(key), "%s; leave it out of a sweep", why)
		}
	}
	for _, p := range s.Parameters {
		if i := slices.IndexFunc(m.trainer().Env, func(v corev1.EnvVar) bool { return v.Name == p.Variable() }); i >= 0 {
			return m.origin.invalid(itemPath(trainerEnvPath, i), "%s holds the parameter %s; remove the variable", p.Variable(), p.Name)
		}
		if err := s.checkDelivery(m.trainer(), p); err != nil {
			return err
		}
	}
	return nil
}

// Validate refuses a definition that no submit gives, as one from an archive may be.
func (s *Sweep) Validate() error {
	last := Parameter{}
	for _, last = range s.Parameters {
		isRange := last.Min != nil && last.Max != nil && *last.Min < *last.Max
		if (last.Min != nil || last.Integer) && !isRange || !isRange && last.Normal == nil && len(last.Choices) == 0 {
			return fmt.Errorf("the parameter %q has neither values nor a range", last.Name)
		}
	}
	_, err := parseAlgorithm(s.Algorithm)
	switch {
	case err != nil:
	case len(s.Parameters) == 0 || s.Algorithm != Grid && s.Seed == nil:
		err = errors.New("it lacks its parameters or its seed")
	case s.Repeat != "" && (last.Name != s.Repeat || len(last.Choices) == 0):
		err = fmt.Errorf("it has no values of %q to repeat with", s.Repeat)
	case s.NumTrials < 1 || s.NumTrials > MaxTrials:
		err = fmt.Errorf("it has %d trials", s.NumTrials)
	default:
		_, err = ParseUse(s.Objective.Use)
	}
	return err
}

// TrialName is the name of the trial with this number.
func (s *Sweep) TrialName(number int) string {
	return fmt.Sprintf("%s-%0*d", s.Name, s.digits(), number)
}

// Rename names the sweep, and its trials after it.
func (s *Sweep) Rename(name string) error {
	if longest := validation.DNS1035LabelMaxLength - 1 - s.digits(); len(name) > longest || checkJobName(name) != nil {
		return Invalid("%q cannot name a sweep; use up to %d lower-case letters, digits and inner hyphens, starting with a letter, such as %q", name, longest, nameStem(name))
	}
	s.Name = name
	template, err := json.Marshal(sweepTemplate{s, s.template})
	for i, trial := range s.Jobs {
		s.enrol(trial, i+1)
		trial.sweepTemplate = template
	}
	return err
}

func (s *Sweep) digits() int { return len(strconv.Itoa(s.NumTrials)) }

func (s *Sweep) enrol(trial *Manifest, number int) {
	if trial.Labels == nil {
		trial.Labels = map[string]string{}
	}
	trial.Name, trial.Labels[SweepLabel] = s.TrialName(number), s.Name
}

// sweepTemplate is all that it takes to make another trial. It may hold credentials.
type sweepTemplate struct {
	Sweep *Sweep    `json:"sweep"`
	Job   *Manifest `json:"job"`
}

// SweepTemplate returns, for a sweep's trial, what LaterTrial needs.
func (m *Manifest) SweepTemplate() json.RawMessage { return m.sweepTemplate }

// LaterTrial returns the manifest of another trial of the sweep that the template came from.
func LaterTrial(template json.RawMessage, number int, point Point) (*Manifest, error) {
	var read sweepTemplate
	if err := json.Unmarshal(template, &read); err != nil {
		return nil, err
	}
	s := read.Sweep
	s.template = read.Job
	// The first trials have waited for those jobs, and refreshed what all share.
	delete(s.template.Annotations, noteAfter)
	delete(s.template.Annotations, noteRefresh)
	s.template.Spec.Suspend = nil
	trial := s.trialAt(point)
	s.enrol(trial, number)
	return trial, nil
}

// Apply lays the flags over each job. A sweep's template gets them, so that later trials have them too.
func (b Bundle) Apply(flags Flags) error {
	for _, manifest := range b.Jobs {
		if manifest.sweepTemplate != nil {
			continue
		}
		if err := flags.Apply(manifest); err != nil {
			return err
		}
	}
	for _, s := range b.Sweeps {
		first := slices.Index(b.Jobs, s.Jobs[0])
		if err := flags.Apply(s.template); err != nil {
			return err
		}
		if err := s.expand(s.template); err != nil {
			return err
		}
		copy(b.Jobs[first:], s.Jobs)
	}
	return nil
}

func checkMetricName(name string) error {
	if name == "" || name != strings.TrimSpace(name) || strings.ContainsAny(name, "=\r\n") {
		return fmt.Errorf("%q is not a metric's name; give one such as loss, and any pattern for it with --metric", name)
	}
	return nil
}
