package prepare

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"handcar/spec"
	"handcar/store/files"
)

// applyChanges turns the parent's manifest into the rerun's. What is dropped goes first, so that a flag can give it anew.
func (p *parentJob) applyChanges() (err error) {
	if p.Current && p.config.Imported {
		return spec.Invalid("--current reads the job's project, but job %s was imported, or reruns one that was; use `handcar run` in your own copy of the project", p.Parent.Name)
	}
	p.manifest.ForRerun(p.Parent.Name)
	if p.pinned.Code.Tree != (files.Content{}) && !p.Current {
		p.manifest.RunInCopy()
	}
	for _, setting := range p.Drop {
		if name := spec.SettingName(setting); !p.Current && (name == "exclude" || name == "share") {
			return spec.Invalid("--drop %s changes which of the project's files the job has; add --current", name)
		}
		if err := p.manifest.Drop(setting); err != nil {
			return err
		}
	}
	if p.Args != nil {
		p.manifest.ReplaceArgs(p.Args)
	}
	if p.newArguments, err = p.manifest.EditArgs(p.Edits, p.config.Job.Runtime); err != nil {
		return err
	}
	flags := p.Flags
	flags.Namespace = p.Parent.Namespace
	return flags.Apply(p.manifest)
}

func (p *parentJob) drops(name string) bool {
	return slices.ContainsFunc(p.Drop, func(setting string) bool { return spec.SettingName(setting) == name })
}

// noteChanges tells of what the user might not expect in the new command.
func (j *Job) noteChanges(p *parentJob) {
	for _, name := range p.newArguments {
		j.Notice(fmt.Sprintf("job %s had no argument %s, so %s=VALUE is added; --add gives it in another form", p.Parent.Name, strings.TrimLeft(name, "-+"), name))
	}
	var resumed []string
	for _, added := range p.Parent.ResumedWith {
		for _, variable := range added.Env {
			resumed = append(resumed, "$"+variable.Name)
		}
		resumed = append(resumed, added.Args...)
	}
	if len(resumed) > 0 {
		j.Notice(fmt.Sprintf("this reruns job %s as it was submitted, without what resume added: %s", p.Parent.Name, strings.Join(resumed, " ")))
	}
}

// takeCurrentProject gives the job today's code and requirements, and the parent's dataset and model.
func (j *Job) takeCurrentProject(p *parentJob) (err error) {
	if _, err := os.Stat(j.Config.Dir); err != nil {
		return spec.Invalid("job %s was submitted from %s, which is gone; use `handcar run` in the project's new place", p.Parent.Name, j.Config.Dir)
	}
	if err := j.repeatFetches(p); err != nil {
		return err
	}
	for _, step := range slices.Sorted(maps.Keys(j.Config.Fetches)) {
		if request := j.Config.Fetches[step]; request.Pinned != nil && isLocalPath(request) {
			j.Notice(fmt.Sprintf("the %s is the recorded one; `--%[1]s %s` takes that as it is now too", request.Kind, request.URI))
		}
	}
	if err := j.checkRecorded(); err != nil {
		return err
	}
	return (&workingTree{}).takeProject(j)
}

// planWithout plans an environment for a job that has dropped a setting which shaped the recorded lock.
func (j *Job) planWithout(p *parentJob) (err error) {
	request := j.Config.VenvRequest()
	if !p.config.Imported {
		j.Notice("the recorded packages no longer fit the job's settings, so the project's requirements are resolved as they are now")
		j.Config.Venv, err = j.Environments().Plan(request)
		return err
	}
	onlyBase := !slices.ContainsFunc(p.Drop, func(setting string) bool {
		return spec.ShapesPackages(setting) && spec.SettingName(setting) != "base-env"
	})
	if !onlyBase || p.pinned.Environment == nil {
		return spec.Invalid("job %s was imported, so its requirements cannot be read anew; with this --drop, give -r FILE too", p.Parent.Name)
	}
	record := *p.pinned.Environment
	record.BaseEnv, record.With = "", nil
	j.Notice("the lock may lack packages that came from the base environment; add those with --with, or give -r FILE")
	j.Config.Venv, _, err = j.Environments().PlanFromRecord(record, request, true)
	return err
}
