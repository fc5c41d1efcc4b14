package venv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/store/files"
	"handcar/venv/declaration"
)

// A package that is compiled against torch works only with that very torch, and many such packages do not declare
// it. So where a job has torch, source packages are built with its packages importable, behind their own build
// requirements, and a requirement for torch is met by an empty wheel.

// matched returns those of the job's packages that builds must use.
func (b *build) matched(prefix string) map[string]distribution {
	var sites []string
	if prefix != "" {
		sites = append(sites, filepath.Join(prefix, b.plan.Python.Site))
	}
	if base := b.plan.Python.Base; base != nil {
		sites = append(sites, base.Sites...)
	}
	installed, matched := distributions(sites...), map[string]distribution{}
	names := append([]string{"torch"}, b.plan.Settings.Matched...)
	if b.plan.Settings.Unisolated {
		names = append(names, "numpy")
	}
	for _, name := range names {
		if found, ok := installed[name]; ok {
			matched[name] = found
		}
	}
	return matched
}

// buildAgainst has the next builds use the packages of the virtualenv at prefix and of the base, if they must.
func (b *build) buildAgainst(prefix string) error {
	matched := b.matched(prefix)
	if len(matched) == 0 && !b.plan.Settings.Unisolated {
		b.work.exposed = nil
		return nil
	}
	// uv would hand a wheel that it built against one torch to a job that has another.
	b.work.vars["UV_CACHE_DIR"] = filepath.Join(b.work.vars["UV_CACHE_DIR"], "against-"+files.Digest(versionsOf(matched), torchVariant(matched), b.plan.Python.Path))
	return b.expose(prefix)
}

// expose lets build backends import the packages of the virtualenv at prefix, if any, and of the base.
func (b *build) expose(prefix string) error {
	dir, err := os.MkdirTemp(b.work.dir, "exposed-")
	if err != nil {
		return err
	}
	var l layers
	var programs, constraints []string
	if prefix != "" {
		l.addShared(filepath.Join(prefix, b.plan.Python.Site))
		programs = append(programs, filepath.Join(prefix, "bin"))
	}
	if base := b.plan.Python.Base; base != nil {
		l.addBase(base)
		programs = append(programs, filepath.Join(base.Dir, "bin"))
	}
	for name, found := range b.matched(prefix) {
		wheel, err := writeStub(dir, "installed", name, found)
		if err != nil {
			return err
		}
		constraints = append(constraints, name+" @ "+fileURL(wheel))
	}
	line, err := b.startLine(l)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "sitecustomize.py"), line, 0o600); err != nil {
		return err
	}
	b.work.exposed = variables{"PYTHONPATH": dir, "PATH": strings.Join(append(programs, b.work.vars["PATH"]), ":")}
	if len(constraints) > 0 {
		path, err := b.work.input("build-constraints.in", constraints)
		b.work.exposed["UV_BUILD_CONSTRAINT"] = strings.TrimSpace(path + " " + b.work.vars["UV_BUILD_CONSTRAINT"])
		return err
	}
	return nil
}

// mostLeftOut bounds the packages whose metadata needs the job's other packages.
const mostLeftOut = 8

// compileWithBuilds is compile for requirements among which a source package may import the others just to
// tell its dependencies. If one fails to, the others are installed aside, and it gets a second try.
func (b *build) compileWithBuilds(ctx context.Context, r resolution) (lock, error) {
	if len(b.matched("")) > 0 || b.plan.Settings.Unisolated {
		if err := b.expose(""); err != nil {
			return lock{}, err
		}
	}
	packages, first := b.compile(ctx, r)
	var failure buildFailure
	if !errors.As(first, &failure) {
		return packages, first
	}
	rest, err := r, first
	for tries := 0; errors.As(err, &failure) && tries < mostLeftOut; tries++ {
		rest = rest.without(failure.name)
		if len(rest.Lines)+len(rest.Paths)+len(rest.Exported.Requirements) == 0 && !rest.Declared {
			return lock{}, first
		}
		packages, err = b.compile(ctx, rest)
	}
	packages.Packages = slices.DeleteFunc(packages.Packages, b.fromSource)
	needed := slices.ContainsFunc(packages.Packages, func(entry locked) bool { return entry.Name == "torch" })
	if err != nil || !needed && !b.plan.Settings.Unisolated && len(b.plan.Settings.Matched) == 0 {
		return lock{}, first
	}
	fmt.Fprintln(b.log, "trying that build again, with the job's other packages")
	aside := filepath.Join(b.work.dir, "aside")
	if err := makeVirtualenv(aside, b.plan.Python); err != nil {
		return lock{}, err
	}
	if err := b.installInto(ctx, aside, packages); err != nil {
		return lock{}, err
	}
	if err := b.expose(aside); err != nil {
		return lock{}, err
	}
	return b.compile(ctx, r)
}

// without leaves a package out of the question. One with no name is among those given by a path or a bare URL.
func (r resolution) without(name string) resolution {
	r.Paths = nil
	r.Lines = slices.DeleteFunc(slices.Clone(r.Lines), func(line string) bool {
		return requirementName(line) == name || requirementName(line) == "" && !strings.HasPrefix(line, "-")
	})
	r.Exported.Requirements = slices.DeleteFunc(slices.Clone(r.Exported.Requirements), func(next declaration.Requirement) bool {
		return next.Name == name || next.Path != ""
	})
	if name != "" {
		r.Overrides = append(slices.Clip(r.Overrides), name+" ; python_version < '0'")
	}
	return r
}
