package venv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/spec"
)

// Portable is an environment for pip to install on a Linux host that has none of this machine's files
// or settings. It may hold credentials.
type Portable struct {
	// Python is the minor version that it was locked for.
	Python string
	// Requirements pin each package by version, commit or address.
	Requirements []string
	// Hashed repeats, with its hash, each whose locked file serves every platform. The nodes use another
	// index than this machine, where a private package's name may be a stranger's.
	Hashed []string
	// Pip holds pip's variables for the indexes that the job itself names.
	Pip map[string]string
	// Local holds the packages that are imported from the project.
	Local   []Package
	Notices []string
}

// Portable locks a plan for Linux, and installs nothing. The versions are those that the plan has
// here, if it has been built. req is the plan's request.
func (c *Cache) Portable(ctx context.Context, plan Plan, req Request, log io.Writer) (Portable, error) {
	vars := variables(spec.ParseEnviron(req.Environ))
	portable := Portable{Python: minorOf(plan.Python.Version), Pip: ownIndexes(plan, req.Python)}
	if conda := plan.Recipe.Conda; conda != nil {
		return portable, spec.Invalid("the nodes install with pip, and cannot make the conda environment of %s; use an image that has it, and give the rest with -r FILE", conda.File)
	}
	env, packages := Env{}, lock{}
	if plan.installs() {
		var err error
		if packages, env.Record.Local, err = c.lockForLinux(ctx, plan, req.Project, vars, log); err != nil {
			return portable, err
		}
	}
	portable.Local = env.forPlan(plan).Record.Local
	for _, local := range portable.Local {
		if !filepath.IsLocal(local.Dir) {
			return portable, spec.Invalid("the package %s is installed from %s, outside the project, which the nodes cannot reach; put it on an index or at a URL", local.Name, local.Dir)
		}
		if local.NeedsBuild {
			portable.Notices = append(portable.Notices, fmt.Sprintf("the nodes import the package in %s as its files are, and do not run its build", filepath.Join(req.Project, local.Dir)))
		}
	}
	logins := findLogins(plan.loginTexts()...)
	for _, entry := range packages.Packages {
		// A label such as +cpu names a build that only this machine's settings chose.
		if version, build, _ := strings.Cut(entry.Version, "+"); build != "" && entry.fromIndex() && len(portable.Pip) == 0 {
			portable.Notices = append(portable.Notices, fmt.Sprintf("the nodes take their own build of %s %s, not %s", entry.Name, version, build))
			entry.Version = version
		} else if wheel := entry.wheel(); entry.fromIndex() && wheel != nil && strings.HasSuffix(wheel.filename(), "-any.whl") && wheel.Hashes["sha256"] != "" {
			portable.Hashed = append(portable.Hashed, entry.String()+" --hash=sha256:"+wheel.Hashes["sha256"])
		}
		line, err := entry.requirement(func(address string) string { return logins.restore(vars.expand(address)) })
		if err != nil {
			return portable, err
		}
		portable.Requirements = append(portable.Requirements, line)
	}
	return portable, nil
}

func (c *Cache) lockForLinux(ctx context.Context, plan Plan, code string, vars variables, log io.Writer) (packages lock, local []Package, err error) {
	earlier, settled := c.earlier(plan)
	if plan.Replay != nil {
		earlier, settled = plan.Replay.Record, !plan.Replay.Added.asks()
	}
	if packages, err = c.storedLock(earlier.Lock); err != nil {
		return packages, nil, err
	}
	if settled && strings.HasPrefix(cmp.Or(earlier.Platform, plan.Python.Platform), "linux") {
		return packages, earlier.Local, nil
	}
	dir, err := os.MkdirTemp("", "handcar-lock-")
	if err != nil {
		return packages, nil, err
	}
	defer os.RemoveAll(dir)
	b := c.newBuild(plan, dir, vars, log)
	defer b.work.close()
	delete(b.work.vars, "UV_TORCH_BACKEND") // it describes this machine's GPU
	if err := b.setUp(ctx, plan.Recipe, code); err != nil {
		return packages, nil, err
	}
	question := b.resolutionOf(plan.Recipe)
	if plan.Replay != nil {
		question.Free = nil
		for _, line := range plan.Replay.Added.Lines {
			question.Free = append(question.Free, requirementName(line))
		}
	} else if !settled && plan.Recipe.Locked {
		if packages, err = b.exportUVLock(ctx, plan.Recipe); err != nil {
			return packages, nil, err
		}
	}
	for i := range packages.Packages {
		packages.Packages[i].Version, _, _ = strings.Cut(packages.Packages[i].Version, "+")
	}
	question.Prefer = &packages
	b.work.flags = append(b.work.flags, "--python-platform", "x86_64-manylinux_2_36", "--python-version", plan.Python.Version)
	resolved, err := b.resolve(ctx, question)
	if err != nil {
		return resolved, nil, errors.New("lock the packages for Linux: " + strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	resolved = b.withoutWired(resolved)
	return resolved, b.env.Record.Local, nil
}

// requirement returns the package's line for pip. complete gives an address its credentials back.
func (p locked) requirement(complete func(string) string) (string, error) {
	onThisMachine := p.Directory != nil || p.VCS != nil && !strings.Contains(strings.TrimPrefix(p.VCS["url"], "file://"), "://")
	for _, file := range p.artifacts() {
		_, local := file.local()
		onThisMachine = onThisMachine || local
	}
	var address string
	var options []string
	switch {
	case onThisMachine:
		return "", spec.Invalid("the package %s comes from a file or folder on this machine, which the nodes cannot reach; "+
			"put it on an index or at a URL, or install it in the image and drop it from the requirements", p.Name)
	case p.VCS != nil:
		address, options = p.VCS["type"]+"+"+complete(p.VCS["url"])+"@"+p.VCS["commit-id"], []string{"subdirectory=" + p.VCS["subdirectory"]}
	case p.Archive != nil:
		address, options = complete(p.Archive.URL), []string{"sha256=" + p.Archive.Hashes["sha256"], "subdirectory=" + p.Archive.Subdirectory}
	default:
		return p.String(), nil
	}
	options = slices.DeleteFunc(options, func(option string) bool { return strings.HasSuffix(option, "=") })
	return strings.TrimSuffix(p.Name+" @ "+address+"#"+strings.Join(options, "&"), "#"), nil
}

// restore gives an address the login that the requirements typed for it.
func (l logins) restore(address string) string {
	for _, login := range l {
		origin := login.Scheme + "://" + login.Host
		if rest, found := strings.CutPrefix(address, origin+"/"); found && strings.HasPrefix(login.Path, "/"+rest) {
			return login.Scheme + "://" + login.User.String() + "@" + login.Host + "/" + rest
		}
	}
	return address
}

// ownIndexes returns the indexes of the flags and the project's files, never those of this machine's user.
func ownIndexes(plan Plan, asked spec.Python) map[string]string {
	own := plan.Recipe.Index
	own.Extra, own.FindLinks = slices.Clone(own.Extra), slices.Concat(asked.FindLinks, own.FindLinks)
	if urls := chosenIndexes(asked, plan.Python); len(urls) > 0 {
		own.Default, own.Extra = urls[0], slices.Concat(urls[1:], own.Extra)
	}
	for _, path := range slices.Sorted(maps.Keys(plan.Recipe.Texts)) {
		if name := filepath.Base(path); !filepath.IsLocal(path) || name != "uv.toml" && name != "pyproject.toml" && name != "Pipfile" {
			continue
		}
		config, _ := parseConfig(path, plan.Recipe.Texts[path]) // planning has refused one that is not TOML
		own.Default = cmp.Or(own.Default, config.defaultIndex())
		own.Extra, own.FindLinks = append(own.Extra, config.texts("extra-index-url")...), append(own.FindLinks, config.texts("find-links")...)
		for _, index := range slices.Concat(config.indexes(), config.otherSources()) {
			if address := table(index).text("url"); address != own.Default && !plan.Python.isPublic(address) {
				own.Extra = append(own.Extra, address)
			}
		}
	}
	remote := func(places ...string) []string {
		return slices.DeleteFunc(places, func(place string) bool { _, local := localPath(place); return local })
	}
	pip := settings{Vars: variables{}}
	pip.put("PIP_INDEX_URL", " ", remote(own.Default))
	pip.put("PIP_EXTRA_INDEX_URL", " ", remote(own.Extra...))
	pip.put("PIP_FIND_LINKS", " ", remote(own.FindLinks...))
	pip.put("PIP_TRUSTED_HOST", " ", own.Trusted)
	if own.None {
		pip.Vars["PIP_NO_INDEX"] = "1"
	}
	return pip.Vars
}
