package spec

import (
	"slices"
)

// Additions are the arguments and variables that one `resume` gives a job, for that attempt and all later ones.
type Additions struct {
	Args []string `json:"args,omitempty"`
	Env  []EnvVar `json:"env,omitempty"`
}

// ResumeFlags holds what `resume` was given, as typed. Env holds NAME=VALUE pairs.
type ResumeFlags struct {
	Args, Env []string
}

// IsZero reports whether the job is to continue as it is.
func (f ResumeFlags) IsZero() bool { return len(f.Args)+len(f.Env) == 0 }

// For checks that the job can take the arguments and variables, and returns them in the form of its own.
func (f ResumeFlags) For(job Job) (added Additions, err error) {
	typed := &Manifest{}
	if err := (Flags{Env: f.Env}).Apply(typed); err != nil {
		return added, err
	}
	env := typed.trainer().Env
	if err := checkEnv(typed.origin, trainerEnvPath, env); err != nil {
		return added, err
	}
	if err := checkReserved(typed.origin, trainerEnvPath, env, job.Runtime.Policy); err != nil {
		return added, err
	}
	for _, v := range env {
		if _, isParameter := ParameterOfVariable(v.Name); isParameter {
			return added, errChangesTrial(v.Name)
		}
		added.Env = append(added.Env, EnvVar{Name: v.Name, Value: v.Value})
	}
	if len(f.Args) == 0 {
		return added, nil
	}
	if job.Function != "" {
		return added, Invalid("the job is a Python function, which has no command-line arguments; give it a variable with -e")
	}
	for i, word := range f.Args {
		if err := checkText(word); err != nil {
			return added, Invalid("argument %d: %v", i+1, err)
		}
	}
	for _, key := range keysOf(f.Args) {
		if slices.ContainsFunc(job.Env, func(v EnvVar) bool { return v.Name == parameterVariable(key) }) {
			return added, errChangesTrial(key)
		}
	}
	padding, err := paddingBeforeArgs(job.Command)
	added.Args = slices.Concat(padding, literals(f.Args))
	return added, err
}

func errChangesTrial(parameter string) error {
	return Invalid("%s is a parameter of a sweep, whose ranking would no longer be true; change it in a new job, with `handcar rerun --set`", parameter)
}

// Add gives the job the arguments and variables. An argument takes the place of one of the same key in ResumeArgs.
func (j *Job) Add(additions ...Additions) {
	for _, added := range additions {
		j.add(added)
	}
}

func (j *Job) add(added Additions) {
	var env envList
	env.set(slices.Concat(j.Env, added.Env)...)
	j.Env, j.Command = env.vars, slices.Concat(j.Command, added.Args)
	keys, words := keysOf(added.Args), afterProgram(j.ResumeArgs)
	for _, a := range slices.Backward(ParseArguments(words)) {
		if slices.Contains(keys, a.Key) {
			words = slices.Delete(words, a.Start, a.End)
		}
	}
	j.ResumeArgs = words[len(afterProgram(nil)):]
}

// afterProgram makes a command of arguments alone, so that ParseArguments takes none of them for the script.
func afterProgram(args []string) []string { return slices.Concat([]string{"script.py"}, args) }

func keysOf(args []string) (keys []string) {
	for _, a := range ParseArguments(afterProgram(args)) {
		keys = append(keys, a.Key)
	}
	return keys
}
