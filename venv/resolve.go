package venv

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// resolution is one question to uv's resolver.
type resolution struct {
	recipe
	// Prefer is a lock whose versions and commits stay, except for the names in Free.
	Prefer *lock
	Free   []string
	// Provided are packages that the job has already. They are used where they fit, and left out of the result.
	Provided map[string]distribution
}

// resolve locks the requirements for this platform.
func (b *build) resolve(ctx context.Context, r resolution) (lock, error) {
	result := filepath.Join(b.work.dir, "pylock.toml")
	hashes := pinnedHashes(slices.Concat(r.Lines, r.Constraints))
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
	inputs, err := b.inputs(r.recipe)
	if err != nil {
		return lock{}, err
	}
	args := []string{"pip", "compile", "--quiet", "--no-header", "--generate-hashes", "--python", b.python(), "--output-file", result}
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
		entry.Marker = ""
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

// exportUVLock reads the project's uv.lock, first bringing the build folder's copy up to date as `uv run` would.
func (b *build) exportUVLock(ctx context.Context, r recipe) (lock, error) {
	path := filepath.Join(b.work.dir, "pylock.uv.toml")
	args := []string{"export", "--quiet", "--no-header", "--no-default-groups", "--python", b.plan.Python.Path, "--output-file", path}
	if len(r.Paths) > 0 && !b.hasProjectTable(r) {
		args = append(args, "--all-packages")
	}
	args = slices.Concat(args, b.work.flags, selection(r))
	if _, err := b.work.run(ctx, io.Discard, args...); err != nil {
		// The lock covers every platform and group, and a mirror or a flight may not.
		fmt.Fprintf(b.log, "uv.lock could not be checked against pyproject.toml, and is used as it is: %v\n", err)
		if _, err := b.work.run(ctx, b.log, append(args, "--frozen")...); err != nil {
			return lock{}, err
		}
	}
	return b.takeLock(path)
}

func selection(r recipe) (args []string) {
	for _, extra := range r.Extras {
		args = append(args, "--extra="+extra)
	}
	for _, group := range r.Groups {
		args = append(args, "--group="+group)
	}
	return args
}

// hasProjectTable is false for a pyproject.toml that only has a workspace or groups.
func (b *build) hasProjectTable(r recipe) bool {
	text, frozen := r.Texts[filepath.Join(r.Dir, "pyproject.toml")]
	return !frozen || strings.Contains(text, "[project]") || slices.Contains(r.Copied, r.Dir)
}

// inputs writes the recipe's lines to files, and returns the arguments that give uv all its requirements.
func (b *build) inputs(r recipe) ([]string, error) {
	lines := slices.Concat(r.Options, r.Lines)
	for _, path := range r.Paths {
		line := fileURL(filepath.Join(b.work.root, path.Path)) + path.Extras
		if path.Editable {
			line = "-e " + line
		}
		lines = append(lines, strings.TrimSuffix(line+" ; "+path.Marker, " ; "))
	}
	requirements, err1 := b.work.input("requirements.in", lines)
	constraints, err2 := b.work.input("constraints.in", r.Constraints)
	overrides, err3 := b.work.input("overrides.in", r.Overrides)
	args := selection(r)
	if len(lines) > 0 {
		args = append(args, "--requirements", requirements)
	}
	if r.Declared && b.hasProjectTable(r) {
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

const stubsDir = "handcar-stubs"

// standInFor returns constraints that tie each provided package to an empty wheel of the same
// version. A dry run over those tells which ones the requirements rule out.
func (b *build) standInFor(ctx context.Context, r resolution) (constraints []string, err error) {
	dir := filepath.Join(b.work.dir, stubsDir)
	if err := makeVirtualenv(dir, b.plan.Python); err != nil {
		return nil, err
	}
	wheels := map[string]string{}
	for name, provided := range r.Provided {
		if wheels[name], err = writeStub(dir, b.plan.Python.Site, name, provided); err != nil {
			return nil, err
		}
	}
	inputs, err := b.inputs(r.recipe)
	if err != nil {
		return nil, err
	}
	var output bytes.Buffer
	args := []string{"pip", "install", "--dry-run", "--python", filepath.Join(dir, "bin", "python")}
	changes, err := b.work.run(ctx, &output, slices.Concat(args, b.work.flags, inputs)...)
	if err != nil {
		_, _ = output.WriteTo(b.log) // uv's failure is the one to report
		return nil, err
	}
	for _, line := range changes {
		if replaced, ok := strings.CutPrefix(line, " - "); ok {
			delete(wheels, requirementName(replaced))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wheels)) {
		constraints = append(constraints, name+" @ "+fileURL(wheels[name]))
	}
	return constraints, nil
}

// writeStub makes a package both installed in the virtualenv at dir and a wheel beside it. It keeps
// only the dependencies of extras: the others are provided too, whatever their metadata says.
func writeStub(dir, site, name string, provided distribution) (wheel string, err error) {
	metadata := coreMetadata(name, provided.version)
	if provided.info != "" {
		text, _ := readText(filepath.Join(provided.info, "METADATA")) // an egg has none
		header, _, _ := strings.Cut(text, "\n\n")
		for line := range strings.SplitSeq(header, "\n") {
			if strings.HasPrefix(line, "Provides-Extra:") || strings.HasPrefix(line, "Requires-Dist:") && strings.Contains(line, "extra ==") {
				metadata += line + "\n"
			}
		}
	}
	stem := strings.ReplaceAll(name, "-", "_") + "-" + provided.version
	if stem != filepath.Base(stem) {
		return "", fmt.Errorf("%q is not a package's name and version", stem)
	}
	info := stem + ".dist-info"
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	err = os.MkdirAll(filepath.Join(dir, site, info), 0o700)
	for file, text := range map[string]string{"METADATA": metadata, "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n", "RECORD": ""} {
		member, _ := archive.Create(info + "/" + file) // writing to memory cannot fail
		_, _ = io.WriteString(member, text)
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, site, info, file), []byte(text), 0o600))
	}
	wheel = filepath.Join(dir, stem+"-py3-none-any.whl")
	return wheel, errors.Join(err, archive.Close(), os.WriteFile(wheel, data.Bytes(), 0o600))
}
