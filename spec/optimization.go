package spec

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	kindOptimizationJob = "OptimizationJob"
	templatePath        = "spec.trainJobTemplate"
)

// optimizationJob has the fields of Kubeflow's kind, which its released Go module lacks.
type optimizationJob struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            optimizationSpec  `json:"spec"`
	Status          struct{}          `json:"status"`
}

type optimizationSpec struct {
	Objectives []struct {
		Metric    string `json:"metric"`
		Direction string `json:"direction"`
	} `json:"objectives"`
	SearchAlgorithm struct {
		Random *struct {
			Seed *int64 `json:"seed"`
		} `json:"random"`
		Grid *struct{} `json:"grid"`
	} `json:"searchAlgorithm"`
	Parameters []struct {
		Name        string      `json:"name"`
		SearchSpace searchSpace `json:"searchSpace"`
	} `json:"parameters"`
	NumTrials        *int32 `json:"numTrials"`
	ParallelTrials   *int32 `json:"parallelTrials"`
	TrainJobTemplate struct {
		Metadata metav1.ObjectMeta    `json:"metadata"`
		Spec     trainer.TrainJobSpec `json:"spec"`
	} `json:"trainJobTemplate"`
}

type searchSpace struct {
	Uniform     *searchRange `json:"uniform"`
	LogUniform  *searchRange `json:"logUniform"`
	Categorical *struct {
		Choices []string `json:"choices"`
	} `json:"categorical"`
}

type searchRange struct {
	Min  string `json:"min"`
	Max  string `json:"max"`
	Type string `json:"type"`
}

func (f *fileReader) readSweep(document *yaml.Node) error {
	var object optimizationJob
	o, err := decode(document, f.source, &object)
	if err != nil {
		return err
	}
	s, meta := &Sweep{NumTrials: 1, Parallel: 1, Objective: Objective{Use: UseLast}}, &object.Metadata
	if s.ID, err = f.admit(o, object.Kind, meta); err != nil {
		return err
	}
	template, err := object.template(o)
	if err != nil {
		return err
	}
	for _, read := range []func(origin, *Sweep) error{object.Spec.readCounts, object.Spec.readObjective, object.Spec.readSearch, object.readAnnotations} {
		if err := read(o, s); err != nil {
			return err
		}
	}
	if s.Name == "" {
		s.Name = template.GenerateName(2)
	}
	if err := s.Rename(s.Name); err != nil {
		return o.invalid("metadata.name", "%v", err)
	}
	if err := s.expand(template); err != nil {
		return err
	}
	f.bundle.Sweeps, f.bundle.Jobs = append(f.bundle.Sweeps, s), append(f.bundle.Jobs, s.Jobs...)
	return nil
}

// template returns the TrainJob that trials are made from. It also bears the sweep's own labels.
func (j *optimizationJob) template(o origin) (*Manifest, error) {
	m := &Manifest{origin: origin{source: o.source, lines: map[string]int{"": cmp.Or(o.lines[templatePath], o.lines[""])}}}
	m.APIVersion, m.Kind = trainerVersion, trainer.TrainJobKind
	m.ObjectMeta, m.Spec = j.Spec.TrainJobTemplate.Metadata, j.Spec.TrainJobTemplate.Spec
	if m.Name+m.Namespace+m.ObjectMeta.GenerateName != "" {
		return m, o.invalid(templatePath+".metadata", "trials take their names and namespace from the OptimizationJob; remove them here")
	}
	m.Namespace, m.ObjectMeta.GenerateName = j.Metadata.Namespace, j.Metadata.GenerateName
	for key, value := range j.Metadata.Labels {
		if _, stated := m.Labels[key]; !stated && key != SweepLabel {
			metav1.SetMetaDataLabel(&m.ObjectMeta, key, value)
		}
	}
	for at, line := range o.lines {
		if inner, inside := strings.CutPrefix(at, templatePath+"."); inside {
			m.origin.lines[inner] = line
		}
	}
	return m, nil
}

// readAnnotations takes what Kubeflow has no field for.
func (j *optimizationJob) readAnnotations(o origin, s *Sweep) error {
	return noteReaders{
		notePrefix + "use":           into(&s.Objective.Use, ParseUse),
		notePrefix + "other-metrics": into(&s.Objective.Others, parseLines),
		notePrefix + "budget":        into(&s.BudgetSeconds, ParseBudget),
		notePrefix + "keep-best":     into(&s.KeepBest, wholeNumber(1, MaxTrials)),
		notePrefix + "search": func(text string) error {
			if text != Bayes || s.Algorithm == Grid {
				return errors.New("it can only be bayes, which takes the place of a random search; spec.searchAlgorithm chooses the others")
			}
			s.Algorithm = Bayes
			return nil
		},
		notePrefix + "stop-early": func(text string) error {
			if on, err := parseBool(text); err != nil || !on {
				return err
			}
			ensure(&s.StopEarly)
			return nil
		},
		notePrefix + "first-rung": func(text string) error {
			ensure(&s.StopEarly)
			return s.setFirstRung(text)
		},
		notePrefix + "max-failures": func(text string) (err error) {
			*ensure(&s.MaxFailures), err = wholeNumber(0, MaxTrials)(text)
			return err
		},
	}.read(o, j.Metadata.Annotations)
}

func (j *optimizationSpec) readCounts(o origin, s *Sweep) error {
	if err := setInRange(o, "spec.numTrials", &s.NumTrials, j.NumTrials, 1, MaxTrials); err != nil {
		return err
	}
	return setInRange(o, "spec.parallelTrials", &s.Parallel, j.ParallelTrials, 1, int32(s.NumTrials))
}

func (j *optimizationSpec) readObjective(o origin, s *Sweep) error {
	if len(j.Objectives) != 1 {
		return o.invalid("spec.objectives", "there are %d; give exactly one, such as {metric: loss, direction: Minimize}", len(j.Objectives))
	}
	objective := j.Objectives[0]
	s.Objective.Metric, s.Objective.Direction = objective.Metric, cmp.Or(strings.ToLower(objective.Direction), Minimize)
	if err := checkMetricName(objective.Metric); err != nil {
		return o.invalid("spec.objectives[0].metric", "%v", err)
	}
	if s.Objective.Direction != Minimize && s.Objective.Direction != Maximize {
		return o.invalid("spec.objectives[0].direction", "%q is not a direction; use Minimize or Maximize", objective.Direction)
	}
	return nil
}

func (j *optimizationSpec) readSearch(o origin, s *Sweep) error {
	// A bare "grid:" is null, but leaves no doubt of what was meant.
	_, grid := o.lines["spec.searchAlgorithm.grid"]
	if grid && j.SearchAlgorithm.Random != nil {
		return o.invalid("spec.searchAlgorithm", "both random and grid are given; keep one")
	}
	if len(j.Parameters) == 0 {
		return o.invalid("spec.parameters", "missing; give at least one, with a name and a searchSpace")
	}
	for i, given := range j.Parameters {
		p, err := given.SearchSpace.parameter(given.Name)
		if err == nil && grid && p.Choices == nil {
			err = fmt.Errorf("a grid takes only categorical parameters; list the values of %s, or use random", p.Name)
		}
		if err == nil {
			err = s.add(p)
		}
		if err != nil {
			return o.invalid(itemPath("spec.parameters", i), "%v", err)
		}
	}
	if grid {
		s.Algorithm, s.NumTrials = Grid, min(s.NumTrials, s.Combinations())
	} else {
		s.Algorithm, s.Seed = Random, valueOf(j.SearchAlgorithm.Random).Seed
		s.chooseSeed()
	}
	return nil
}

func (space searchSpace) parameter(name string) (Parameter, error) {
	p, span := Parameter{Name: name, Log: space.LogUniform != nil}, cmp.Or(space.Uniform, space.LogUniform)
	switch {
	case (span == nil) == (space.Categorical == nil) || p.Log && space.Uniform != nil:
		return p, errors.New("searchSpace needs exactly one of uniform, logUniform and categorical")
	case span == nil:
		if p.Choices = space.Categorical.Choices; len(p.Choices) == 0 {
			return p, fmt.Errorf("%s has no choices; list at least one", name)
		}
		return p, nil
	case span.Type != "" && span.Type != "Float" && span.Type != "Int":
		return p, fmt.Errorf("%q is not a type; use Float or Int", span.Type)
	}
	p.Integer = span.Type == "Int"
	err := p.setRange(span.Min, span.Max)
	return p, err
}
