package spec

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// SweepLabel holds, on each trial, the name of its sweep.
const SweepLabel = "sweep"

// MaxTrials bounds one sweep.
const MaxTrials = 5000

// The words of a sweep's definition.
const (
	Grid, Random       = "grid", "random"
	Minimize, Maximize = "minimize", "maximize"
	UseLast, UseBest   = "last", "best"
)

// Sweep is a search over a job's parameters. With its seed, it decides every trial.
type Sweep struct {
	ID
	Objective Objective `json:"objective"`
	// Algorithm is Grid or Random. Only Random has a Seed.
	Algorithm  string      `json:"algorithm"`
	Seed       *int64      `json:"seed,omitempty"`
	Parameters []Parameter `json:"parameters"`
	NumTrials  int         `json:"numTrials"`
	// Parallel bounds the trials that run at once; 0 leaves that to the queue.
	Parallel int `json:"parallelTrials,omitempty"`

	// Jobs holds each trial's manifest, on the way to being submitted.
	Jobs []*Manifest `json:"-"`
}

// Objective is what ranks a sweep's trials.
type Objective struct {
	Metric string `json:"metric"`
	// Direction is Minimize or Maximize.
	Direction string `json:"direction"`
	// Use is UseLast or UseBest: which of a trial's values counts.
	Use string `json:"use"`
}

// ParseUse reads UseLast or UseBest.
func ParseUse(text string) (string, error) {
	if text != UseLast && text != UseBest {
		return "", Invalid("%q is not a way to rank; use %s or %s", text, UseLast, UseBest)
	}
	return text, nil
}

// expand makes a job of the template for each trial. With asFlags, a parameter that the template has
// no place for is added to its arguments.
func (s *Sweep) expand(template *Manifest, asFlags bool) error {
	if err := s.checkTemplate(template); err != nil {
		return err
	}
	metric := s.Objective.Metric
	if picks := lines(template.Annotations[noteMetric]); !slices.ContainsFunc(picks, func(pick string) bool { return strings.HasPrefix(pick+"=", metric+"=") }) {
		template.annotate(noteMetric, strings.Join(append(picks, metric), "\n"))
	}
	s.Namespace = template.namespace()
	for _, values := range s.draw() {
		trial := &Manifest{TrainJob: *template.DeepCopy(), origin: template.origin, eitherKind: template.eitherKind}
		trial.origin.flags = maps.Clone(template.origin.flags)
		if err := s.deliver(trial, values, asFlags); err != nil {
			return err
		}
		s.Jobs = append(s.Jobs, trial)
	}
	return s.Rename(s.Name)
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
	}
	return nil
}

// Rename names the sweep, and its trials after it.
func (s *Sweep) Rename(name string) error {
	digits := len(strconv.Itoa(len(s.Jobs)))
	if longest := validation.DNS1035LabelMaxLength - 1 - digits; len(name) > longest || checkJobName(name) != nil {
		return Invalid("%q cannot name a sweep; use up to %d lower-case letters, digits and inner hyphens, starting with a letter, such as %q", name, longest, nameStem(name))
	}
	s.Name = name
	for i, trial := range s.Jobs {
		if trial.Labels == nil {
			trial.Labels = map[string]string{}
		}
		trial.Name, trial.Labels[SweepLabel] = fmt.Sprintf("%s-%0*d", name, digits, i+1), name
	}
	return nil
}

// deliver gives a trial its values: as variables, in place of each {name}, and perhaps as flags.
func (s *Sweep) deliver(m *Manifest, values []string, asFlags bool) error {
	t := m.trainer()
	var words []*string
	for i := range t.Args {
		words = append(words, &t.Args[i])
	}
	for i := range t.Env {
		words = append(words, &t.Env[i].Value)
	}
	// Braces in Python's own source are Python's.
	var scripts []*string
	if len(t.Command) > 0 && !strings.HasPrefix(path.Base(t.Command[0]), "python") {
		for i := range t.Command {
			scripts = append(scripts, &t.Command[i])
		}
	}
	var replacements, flags []string
	var variables []corev1.EnvVar
	for i, p := range s.Parameters {
		mark, value := "{"+p.Name+"}", Literal(values[i])
		inScript := slices.ContainsFunc(scripts, func(word *string) bool { return strings.Contains(strings.ReplaceAll(*word, "$"+mark, ""), mark) })
		if inScript && strings.Trim(value, nameCharacters+"+/:,=@") != "" {
			return Invalid(`a shell would take %s=%q for code; write "$%s" in the command, in place of %s`, p.Name, values[i], p.Variable(), mark)
		}
		// A mark inside a longer value, as in --out=runs/{lr}, does not tell the program its parameter.
		isValue := slices.ContainsFunc(words, func(word *string) bool { return *word == mark || strings.HasSuffix(*word, "="+mark) })
		if asFlags && !inScript && !isValue {
			if script, ok := shellScript(t.Command); ok && !strings.Contains(script, p.Variable()) && !readsArguments().MatchString(script) {
				return Invalid("the shell script would never see --%s; write %s in it, or give --no-args if the program reads $%s", p.Name, mark, p.Variable())
			}
			flags = append(flags, "--"+p.Name+"="+value)
		}
		// ${name} belongs to the shell, or to Hydra.
		replacements = append(replacements, "$"+mark, "$"+mark, mark, value)
		variables = append(variables, corev1.EnvVar{Name: p.Variable(), Value: value})
	}
	replacer := strings.NewReplacer(replacements...)
	for _, word := range slices.Concat(words, scripts) {
		*word = replacer.Replace(*word)
	}
	t.Args = append(t.Args, flags...)
	// A variable sees only those before it.
	place := slices.IndexFunc(t.Env, func(v corev1.EnvVar) bool { return strings.Contains(v.Value, "$("+parameterPrefix) })
	if place < 0 {
		place = len(t.Env)
	}
	t.Env = slices.Insert(t.Env, place, variables...)
	return nil
}

// shellScript returns the script of a command such as `sh -c SCRIPT`.
func shellScript(command []string) (script string, ok bool) {
	if len(command) != 3 || !slices.Contains([]string{"sh", "bash", "zsh"}, path.Base(command[0])) || command[1] != "-c" {
		return "", false
	}
	return command[2], true
}

var readsArguments = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{?[0-9@*]`) })

// SweepFlags holds the flags of `sweep` as typed. An empty field was not given.
type SweepFlags struct {
	Parameters                                      []string
	Minimize, Maximize, Use, Trials, Seed, Parallel string
	// NoArgs keeps the parameters from being added as --name=value.
	NoArgs bool
}

// NewSweep returns the sweep of this name over the job, with its trials.
func NewSweep(name string, template *Manifest, f SweepFlags) (*Sweep, error) {
	s := &Sweep{ID: ID{Name: name}, Algorithm: Grid, Objective: Objective{f.Minimize, Minimize, UseLast}}
	if (f.Minimize == "") == (f.Maximize == "") {
		return nil, Invalid("a sweep ranks by one metric; give either --minimize NAME or --maximize NAME")
	}
	if f.Maximize != "" {
		s.Objective.Metric, s.Objective.Direction = f.Maximize, Maximize
	}
	if len(f.Parameters) == 0 {
		return nil, Invalid("nothing to vary; give --param NAME=A,B or --param NAME=LOW..HIGH")
	}
	var err error
	read := func(flag, value string, store func(string) error) {
		if value != "" && err == nil {
			if err = store(value); err != nil {
				err = Invalid("%s: %v", flag, err)
			}
		}
	}
	read("--"+s.Objective.Direction, s.Objective.Metric, checkMetricName)
	read("--use", f.Use, into(&s.Objective.Use, ParseUse))
	read("--trials", f.Trials, into(&s.NumTrials, wholeNumber(1, MaxTrials)))
	read("--parallel", f.Parallel, into(&s.Parallel, wholeNumber(1, MaxTrials)))
	read("--seed", f.Seed, into(&s.Seed, parseSeed))
	for _, text := range f.Parameters {
		read("--param", text, func(text string) error {
			p, err := parseParameter(text)
			return cmp.Or(err, s.add(p))
		})
	}
	if err = cmp.Or(err, s.chooseAlgorithm()); err != nil {
		return nil, err
	}
	return s, s.expand(template, !f.NoArgs)
}

func (s *Sweep) chooseAlgorithm() error {
	const ranges = "a range is written LOW..HIGH or log:LOW..HIGH"
	combinations := s.Combinations()
	switch i := slices.IndexFunc(s.Parameters, func(p Parameter) bool { return p.count() == 0 }); {
	case s.NumTrials > combinations:
		return Invalid("--trials %d is more than the parameters' %d different combinations; leave it out to try them all (%s)", s.NumTrials, combinations, ranges)
	case s.NumTrials > 0:
		s.useRandom()
	case i >= 0:
		return Invalid("--param %s is a range, which a grid cannot cover; add --trials N to draw from it", s.Parameters[i].Name)
	case s.Seed != nil:
		return Invalid("--seed has no effect on a grid; add --trials N for a random search, or give the job its own seed after the script")
	case combinations > MaxTrials:
		return Invalid("the grid has more than %d combinations; give fewer values, or add --trials N to draw from it", MaxTrials)
	default:
		s.NumTrials = combinations
	}
	return nil
}

func parseSeed(text string) (*int64, error) {
	seed, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%q is not a whole number", text)
	}
	return &seed, nil
}

func checkMetricName(name string) error {
	if name == "" || name != strings.TrimSpace(name) || strings.ContainsAny(name, "=\r\n") {
		return fmt.Errorf("%q is not a metric's name; give one such as loss, and any pattern for it with --metric", name)
	}
	return nil
}
