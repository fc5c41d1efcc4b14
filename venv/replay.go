package venv

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"handcar/spec"
	"handcar/store/files"
)

// replay is the part of a plan that repeats a recorded environment.
type replay struct {
	Record Record     `json:"record"`
	Needs  files.Tree `json:"needs,omitempty"`
	Relock bool       `json:"relock,omitempty"`
	// Added holds the requirements that the record lacks.
	Added recipe `json:"added"`
	// Logins are the requirements as typed, for the credentials that the record has lost.
	Logins []string `json:"logins,omitempty"`
}

func (r *replay) unchanged() bool { return !r.Relock && !r.Added.asks() }

// PlanFromRecord plans the environment that a job had: the same lock on the same Python minor version.
// req gives the indexes, and may add packages. With relock, the versions stay but the files are chosen
// anew for this platform. The notices say what cannot be the same.
func (c *Cache) PlanFromRecord(rec Record, req Request, relock bool) (plan Plan, notices []string, err error) {
	again := &replay{Record: rec, Relock: relock && rec.Lock != files.Content{}, Logins: req.Python.With}
	if !isHex(rec.Key) {
		return plan, nil, spec.Invalid("the record's environment key %q is damaged; import the job again", rec.Key)
	}
	if again.Needs, err = c.Needs(rec); err != nil {
		return plan, nil, err
	}
	recorded, err := c.storedRecipe(again.Needs)
	if err != nil {
		return plan, nil, err
	}
	p := c.newPlanner(req)
	if req.Python.BaseEnv != "" {
		recorded.Conda = nil
	}
	plan = Plan{Root: req.Project, Source: rec.Source, Offline: req.Offline, Replay: again, With: slices.Clone(rec.With)}
	if recorded.Conda != nil {
		plan.Python = c.standInPython(p.vars)
		plan.Python.Version = rec.PythonVersion
	} else if plan.Python, err = c.recordedPython(p, rec, relock); err != nil {
		return plan, nil, err
	}
	p.req.Python.IndexURLs = chosenIndexes(req.Python, plan.Python)
	if !relock && (rec.Packages > 0 || recorded.Conda != nil) && plan.Python.Platform != rec.Platform {
		return plan, nil, spec.Invalid("the packages were locked for %s, and this is %s; add --relock to fetch the same versions for this platform",
			rec.Platform, plan.Python.Platform)
	}
	if !relock && rec.Packages > 0 && minorOf(plan.Python.Version) != minorOf(rec.PythonVersion) {
		return plan, nil, spec.Invalid("the packages were locked for Python %s, not %s; add --relock to fetch the same versions for that one",
			minorOf(rec.PythonVersion), plan.Python.Version)
	}
	added := slices.DeleteFunc(slices.Clone(req.Python.With), func(line string) bool { return slices.Contains(rec.With, p.vars.hide(line)) })
	plan.With = append(plan.With, p.vars.hideAll(added)...)
	if err := p.addPackages(added, "--with"); err != nil {
		return plan, nil, err
	}
	again.Added = p.recipe
	if again.Added.asks() && !strings.Contains(plan.Source, "--with") {
		plan.Source = describe(rec.Source, Request{Python: req.Python})
	}
	plan.Recipe = recorded.plus(again.Added)
	plan.Local = slices.Concat(rec.Local, p.local)
	if base := plan.Python.Base; base != nil && base.Dir == rec.BaseEnv {
		plan.BaseEditables = rec.BaseEditables
	}
	// A recorded folder may be gone, and its wheels are kept.
	p.recipe, p.req.Python.FindLinks = plan.Recipe, slices.DeleteFunc(slices.Clone(req.Python.FindLinks), func(place string) bool {
		path, local := localPath(place)
		return local && !exists(absolute(p.req.Dir, path))
	})
	if plan.Settings, err = p.settings(); err != nil {
		return plan, nil, err
	}
	// The key is never the recorded one, which would let an archive supply the environment of other jobs.
	decisive := []any{keyFormat, "replay", plan.Python.identity(), rec.Lock, rec.Kept}
	if !again.unchanged() {
		decisive = append(decisive, again.Relock, again.Added.public(p.vars), plan.Settings.Digest)
	}
	plan.Key = files.Digest(decisive...)
	plan.Notices = append(differences(rec, plan), p.notices...)
	return plan, plan.Notices, c.checkCondaTool(plan, p.vars)
}

func (c *Cache) storedRecipe(needs files.Tree) (r recipe, err error) {
	i := slices.IndexFunc(needs, func(file files.File) bool { return file.Path == recipePath })
	if i < 0 {
		return r, nil
	}
	data, err := c.read(needs[i].Content)
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	for _, file := range r.Frozen {
		if err == nil && !c.has(file.Content) {
			err = fmt.Errorf("%s: %w", file.Path, files.ErrMissing)
		}
	}
	if err != nil {
		return r, fmt.Errorf("the recorded requirements: %w", err)
	}
	return r, nil
}

// plus adds requirements, which replace the recipe's own for the same package.
func (r recipe) plus(added recipe) recipe {
	r.Lines = slices.DeleteFunc(r.Lines, func(line string) bool {
		name := requirementName(line)
		return name != "" && slices.ContainsFunc(added.Lines, func(other string) bool { return requirementName(other) == name })
	})
	r.Lines, r.Paths = append(r.Lines, added.Lines...), append(r.Paths, added.Paths...)
	r.Alone, r.Upgraded = append(r.Alone, added.Alone...), append(r.Upgraded, added.Upgraded...)
	r.Frozen, r.Copied = append(r.Frozen, added.Frozen...), append(r.Copied, added.Copied...)
	texts := maps.Clone(added.Texts)
	maps.Copy(texts, r.Texts)
	r.Texts = texts
	return r
}

// recordedPython finds what the request names, or else the closest there is to the recorded interpreter.
func (c *Cache) recordedPython(p *planner, rec Record, relock bool) (python Interpreter, err error) {
	find := func(query pythonQuery) (Interpreter, error) { return c.findPython(query, "/", p.vars, false) }
	if p.query.BaseEnv = cmp.Or(p.query.BaseEnv, rec.BaseEnv); p.query.BaseEnv != "" {
		return find(pythonQuery{BaseEnv: p.query.BaseEnv})
	}
	var wishes []string
	// Only an interpreter that this home has met is run by its recorded path, which may come from an archive.
	if env, ok := c.latest(rec.Key); ok && env.Record.Interpreter == rec.Interpreter {
		wishes = append(wishes, rec.Interpreter)
	}
	wishes = append(wishes, "=="+rec.PythonVersion, minorOf(rec.PythonVersion))
	if asked := p.query.Asked; strings.Contains(asked, "/") && exists(absolute(p.req.Dir, asked)) {
		wishes = []string{absolute(p.req.Dir, asked)}
	} else if versions, err := parseSpecifier(asked); err == nil && !versions.allows(rec.PythonVersion) {
		wishes = []string{asked}
	} else if relock {
		wishes = append(wishes, "3")
	}
	for _, wish := range wishes {
		if python, err = find(pythonQuery{Asked: wish, AskedBy: "the job's record"}); err == nil {
			break
		}
	}
	return python, err
}

func differences(rec Record, plan Plan) (notices []string) {
	python := plan.Python
	if python.Version != rec.PythonVersion {
		notices = append(notices, fmt.Sprintf("Python is %s; the recorded job had %s", python.Version, rec.PythonVersion))
	}
	if python.Platform != rec.Platform {
		notices = append(notices, fmt.Sprintf("the platform is %s; the recorded job ran on %s", python.Platform, rec.Platform))
	}
	if plan.Replay.Relock {
		notices = append(notices, "the packages keep their versions, but their files are chosen anew and may differ")
	}
	if base := python.Base; base != nil && files.Digest(base.Packages) != rec.BasePackages {
		notices = append(notices, fmt.Sprintf("the base environment %s has other packages than the recorded job saw%s", base.Dir, base.changesSince(rec)))
	} else if base != nil {
		notices = append(notices, fmt.Sprintf("the base environment %s is used as it is now; its package versions are the recorded ones", base.Dir))
	}
	return notices
}

// adopt takes over a record's lock, with the wheels that were kept for it.
func (b *build) adopt(rec Record) (lock, error) {
	needs, err := b.Needs(rec)
	if err != nil {
		return lock{}, err
	}
	b.wheels, b.env.Record.Local = wheelsIn(needs), rec.Local
	for _, wheel := range b.wheels {
		if !b.has(wheel.Content) {
			return lock{}, fmt.Errorf("%s: %w", filepath.Base(wheel.Path), files.ErrMissing)
		}
	}
	return b.storedLock(rec.Lock)
}

// revise changes a recorded lock as little as the replay asks.
func (b *build) revise(ctx context.Context) (lock, error) {
	again := b.plan.Replay
	was, err := b.adopt(again.Record)
	if err != nil {
		return lock{}, err
	}
	var now lock
	if again.Relock {
		now, err = b.relock(ctx, was)
	} else {
		now, err = b.extend(ctx, was)
	}
	for _, entry := range now.Packages {
		i := slices.IndexFunc(was.Packages, func(old locked) bool { return old.Name == entry.Name })
		if i < 0 {
			fmt.Fprintf(b.log, "%s is new to this job\n", entry)
		} else if entry.Version != "" && was.Packages[i].Version != entry.Version {
			fmt.Fprintf(b.log, "%s replaces the recorded %s\n", entry, was.Packages[i])
		}
	}
	return now, err
}

// extend adds packages to a lock. The recorded ones stay, file for file, unless the new ones rule them out.
func (b *build) extend(ctx context.Context, was lock) (lock, error) {
	added, err := b.resolve(ctx, b.resolutionOf(b.plan.Replay.Added).over(was))
	for _, entry := range added.Packages {
		delete(b.wheels, entry.Name)
	}
	return was.with(added), err
}

// relock resolves the recorded requirements again, held to the recorded versions. Packages that only
// the old platform needed drop out, and kept wheels serve where they fit.
func (b *build) relock(ctx context.Context, was lock) (lock, error) {
	question := b.resolutionOf(b.plan.Recipe)
	question.Free = nil
	for _, line := range b.plan.Replay.Added.Lines {
		question.Free = append(question.Free, requirementName(line))
	}
	question.Prefer = &lock{Packages: slices.Clone(was.Packages)}
	for i := range question.Prefer.Packages {
		// A local version, such as +cu128, names a build for the old platform.
		entry := &question.Prefer.Packages[i]
		entry.Version, _, _ = strings.Cut(entry.Version, "+")
	}
	if len(b.wheels) > 0 {
		dir := filepath.Join(b.work.dir, "kept")
		if err := b.store.Copy(slices.Collect(maps.Values(b.wheels)), dir); err != nil {
			return lock{}, err
		}
		b.work.vars["UV_FIND_LINKS"] = strings.TrimSuffix(fileURL(filepath.Join(dir, wheelsDir))+","+b.work.vars["UV_FIND_LINKS"], ",")
		clear(b.wheels)
	}
	return b.resolve(ctx, question)
}

// carriedUV returns the uv of a replayed record, if it is in the store and can run here.
func (c *Cache) carriedUV(plan Plan) (files.File, bool) {
	if plan.Replay == nil || plan.Replay.Record.Platform != plan.Python.Platform {
		return files.File{}, false
	}
	for _, file := range plan.Replay.Needs {
		if file.Path == uvPath {
			return file, c.has(file.Content)
		}
	}
	return files.File{}, false
}
