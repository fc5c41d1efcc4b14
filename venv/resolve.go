package venv

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"handcar/venv/declaration"
)

// resolution is one question to uv's resolver.
type resolution struct {
	recipe
	// Prefer is a lock whose versions and commits stay, except for the names in Free.
	Prefer *lock
	Free   []string
	// Provided are packages that the job has already. They are used where they fit, and left out of the result.
	Provided map[string]distribution
	// Exported is what the recipe's foreign declaration asks for.
	Exported declaration.Set
	NoDeps   bool
}

// resolve locks the requirements for this platform. Another tool's lock is taken as it is, and the
// other requirements are resolved over it.
func (b *build) resolve(ctx context.Context, r resolution) (packages lock, err error) {
	if r.Foreign.File != "" {
		if r.Exported, err = b.export(ctx, r.recipe); err != nil {
			return packages, fmt.Errorf("%s: %w", r.Foreign.File, err)
		}
	}
	if r.Exported.Locked {
		if packages, err = b.compileWithBuilds(ctx, r.lockedPart()); err != nil {
			return packages, fmt.Errorf("%s: %w; if the lock is stale or is for another platform, %s", r.Foreign.File, err, r.Foreign.relockAdvice())
		}
		r.Exported = declaration.Set{}
		r = r.over(packages)
	}
	if len(r.Lines)+len(r.Paths)+len(r.Exported.Requirements) > 0 || r.Declared {
		added, err := b.compileWithBuilds(ctx, r)
		if err != nil {
			return packages, b.naming(err)
		}
		packages = packages.with(added)
	}
	if len(r.Alone) > 0 {
		alone := resolution{recipe: recipe{Lines: r.Alone, Options: r.Options}, Prefer: r.Prefer, Free: r.Free, NoDeps: true}
		alone.Lines = slices.DeleteFunc(slices.Clone(r.Alone), func(line string) bool { return r.over(packages).has(line) })
		if len(alone.Lines) > 0 {
			added, err := b.compileWithBuilds(ctx, alone)
			return packages.with(added), b.naming(err)
		}
	}
	return packages, nil
}

// has reports whether a line asks only for what is provided.
func (r resolution) has(line string) bool {
	name, version, pinned := strings.Cut(line, "==")
	have := r.Provided[normalize(name)].version
	return have != "" && (!pinned || have == version || strings.HasPrefix(have, version+"+"))
}

// over returns the question with the lock's packages provided, so that they stay unless a requirement rules one out.
func (r resolution) over(was lock) resolution {
	provided := map[string]distribution{}
	maps.Copy(provided, r.Provided)
	for _, entry := range was.Packages {
		if entry.Version != "" {
			provided[entry.Name] = distribution{version: entry.Version}
		}
	}
	for _, line := range r.Lines {
		// Only the index knows a locked package's extras.
		if name := requirementName(line); strings.Contains(line, "[") && provided[name].version != "" && provided[name].info == "" {
			if !slices.Contains(r.Free, name) {
				r.Constraints = append(slices.Clip(r.Constraints), name+"=="+provided[name].version)
			}
			delete(provided, name)
		}
	}
	for _, name := range r.Upgraded {
		delete(provided, name)
	}
	r.Provided = provided
	r.Lines = slices.DeleteFunc(slices.Clone(r.Lines), r.has)
	return r
}

// compile asks uv's resolver.
func (b *build) compile(ctx context.Context, r resolution) (lock, error) {
	result := filepath.Join(b.work.dir, "pylock.toml")
	hashes := pinnedHashes(slices.Concat(r.Lines, r.Constraints))
	for _, next := range r.Exported.Requirements {
		hashes[next.Name] = append(hashes[next.Name], next.Hashes...)
	}
	if r.Locked && r.Prefer == nil {
		exported, err := b.exportUVLock(ctx, r.recipe)
		if err != nil {
			return lock{}, err
		}
		r.Prefer = &exported
		for _, entry := range exported.Packages {
			var sums []string
			for _, file := range entry.artifacts() {
				sums = append(sums, file.Hashes["sha256"])
			}
			// Some indexes give no hashes, and then the lock has none.
			if !slices.Contains(sums, "") {
				hashes[entry.String()] = append(hashes[entry.String()], sums...)
			}
		}
	}
	if r.Prefer != nil {
		for _, entry := range r.Prefer.Packages {
			if entry.fromIndex() && !slices.Contains(r.Free, entry.Name) {
				r.Constraints = append(slices.Clip(r.Constraints), strings.TrimSuffix(entry.String()+";"+entry.Marker, ";"))
			}
		}
		// uv takes commits from the file that it is about to replace.
		commits := lock{LockVersion: "1.0", CreatedBy: "handcar"}
		commits.Packages = slices.DeleteFunc(slices.Clone(r.Prefer.Packages), func(entry locked) bool { return entry.VCS == nil })
		if err := os.WriteFile(result, []byte(commits.text()), 0o600); err != nil {
			return lock{}, err
		}
	}
	if len(r.Provided) > 0 {
		stubs, err := b.standInFor(ctx, r)
		if err != nil {
			return lock{}, err
		}
		r.Constraints = slices.Concat(r.Constraints, stubs)
	}
	inputs, err := b.inputs(r)
	if err != nil {
		return lock{}, err
	}
	args := []string{"pip", "compile", "--quiet", "--no-header", "--generate-hashes", "--python", b.python(), "--output-file", result}
	if r.NoDeps {
		args = append(args, "--no-deps")
	}
	if !b.plan.NotBefore.IsZero() && !b.plan.Offline {
		args = append(args, "--refresh")
	}
	inputs = slices.DeleteFunc(inputs, func(arg string) bool { return arg == "--requirements" })
	if _, err := b.work.run(ctx, b.log, slices.Concat(args, b.work.flags, inputs)...); err != nil {
		return lock{}, err
	}
	resolved, err := b.takeLock(result)
	if err != nil {
		return lock{}, err
	}
	resolved.Packages = slices.DeleteFunc(resolved.Packages, func(entry locked) bool {
		return entry.Archive != nil && strings.Contains(entry.Archive.Path+entry.Archive.URL, "/"+stubsDir+"/")
	})
	for i := range resolved.Packages {
		entry := &resolved.Packages[i]
		if entry.Marker = ""; strings.HasPrefix(entry.Index, fileURL(b.work.dir)) {
			entry.Index = ""
		}
		if entry.VCS != nil && r.Prefer != nil && !slices.Contains(r.Free, entry.Name) {
			entry.keepCommit(*r.Prefer)
		}
		if err := entry.narrow(slices.Concat(hashes[entry.Name], hashes[entry.String()])); err != nil {
			return lock{}, err
		}
	}
	return resolved, nil
}

// takeLock reads and removes a lock that uv wrote, dropping credentials and making its paths absolute.
func (b *build) takeLock(path string) (lock, error) {
	data, err := os.ReadFile(path)
	if err = errors.Join(err, os.Remove(path)); err != nil {
		return lock{}, err
	}
	parsed, err := parseLock(b.work.vars.hide(string(data)))
	for _, entry := range parsed.Packages {
		if entry.Directory != nil {
			entry.Directory.Path = absolute(filepath.Dir(path), entry.Directory.Path)
		}
		for _, file := range entry.artifacts() {
			if local, ok := file.local(); ok {
				file.Path, file.URL = absolute(filepath.Dir(path), local), ""
			}
		}
	}
	return parsed, err
}

// inputs writes the recipe's lines to files, and returns the arguments that give uv all its requirements.
func (b *build) inputs(r resolution) ([]string, error) {
	exported, paths, err := b.writeExported(r)
	if err != nil {
		return nil, err
	}
	r.Constraints = slices.Concat(r.Constraints, r.Exported.Constraints)
	lines := slices.Concat(r.Options, r.Lines)
	for _, path := range slices.Concat(r.Paths, paths) {
		line := fileURL(filepath.Join(b.work.root, path.Path)) + path.Extras
		if path.Editable {
			line = "-e " + line
		}
		lines = append(lines, strings.TrimSuffix(line+" ; "+path.Marker, " ; "))
	}
	requirements, err1 := b.work.input("requirements.in", lines)
	constraints, err2 := b.work.input("constraints.in", r.Constraints)
	overrides, err3 := b.work.input("overrides.in", r.Overrides)
	args := selection(r.recipe)
	if exported != "" {
		args = append(args, "--requirements", exported)
	}
	if len(lines) > 0 {
		args = append(args, "--requirements", requirements)
	}
	if r.Declared && b.hasProjectTable(r.recipe) {
		args = append(args, "--requirements", "pyproject.toml")
	}
	if len(r.Constraints) > 0 {
		args = append(args, "--constraints", constraints)
	}
	if len(r.Overrides) > 0 {
		args = append(args, "--overrides", overrides)
	}
	return args, errors.Join(err1, err2, err3)
}

// pinnedHashes collects the --hash options of requirement lines by package, since uv's resolver ignores them.
func pinnedHashes(lines []string) map[string][]string {
	hashes := map[string][]string{}
	option := regexp.MustCompile(`--hash[= ]+sha256:(\w+)`)
	for _, line := range lines {
		for _, match := range option.FindAllStringSubmatch(line, -1) {
			hashes[requirementName(line)] = append(hashes[requirementName(line)], match[1])
		}
	}
	return hashes
}
