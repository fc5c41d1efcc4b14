package venv

import (
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"

	"handcar/spec"
)

// addScript adds the requirements of the script's PEP 723 block, if it has one.
func (p *planner) addScript() (source string, err error) {
	text, _ := readText(p.req.Script) // a script that cannot be read is reported by whoever runs it
	block, opened, closed := scriptBlock(text)
	if !opened {
		return "", nil
	}
	source = "the script block of " + p.show(p.req.Script)
	if !closed {
		return "", spec.Invalid(`%s has no end; begin each of its lines with "#", and end it with "# ///"`, source)
	}
	var script table
	if _, err := toml.Decode(block, &script); err != nil {
		return "", spec.Invalid("%s: %s; correct the block", source, p.vars.hide(err.Error()))
	}
	if _, isList := script["dependencies"].([]any); !isList && script["dependencies"] != nil {
		return "", spec.Invalid(`%s: dependencies must be a list, such as ["numpy"]`, source)
	}
	p.query.Requires, p.query.RequiredBy = script.text("requires-python"), source
	dir := filepath.Dir(p.req.Script)
	if lock := p.req.Script + ".lock"; exists(lock) {
		// uv checks the lock against the block, so the rest of the script can change freely.
		p.recipe.Locked, p.recipe.Script, source = true, p.rel(p.req.Script), p.show(lock)
		p.recipe.Texts[p.recipe.Script] = "# /// script\n# " + strings.ReplaceAll(block, "\n", "\n# ") + "///\n"
		if err := p.freeze(lock); err != nil {
			return "", err
		}
	}
	if script.get("tool.uv") == nil || len(script.texts("dependencies")) == 0 {
		for _, line := range script.texts("dependencies") {
			if err := p.addLine(line, origin{place: source, dirs: []string{dir}, into: &p.recipe.Lines}); err != nil {
				return "", err
			}
		}
		return source, nil
	}
	// uv reads sources and indexes from a project, so the block becomes one, in a folder of its own.
	script["project"] = map[string]any{"name": "handcar-script", "dependencies": script["dependencies"]}
	project := &pyproject{script, filepath.Join(dir, ".handcar-script")}
	p.recipe.Dir, p.recipe.Declared = p.rel(project.dir), true
	return source, p.addMetadata(project, dir, "0")
}

// scriptBlock returns the TOML of a script's PEP 723 block. Spaces at the end of a line, which nobody sees, do not count.
func scriptBlock(source string) (block string, opened, closed bool) {
	var text strings.Builder
	for line := range strings.Lines(source) {
		content, isComment := strings.CutPrefix(line, "#")
		switch content = strings.TrimPrefix(content, " "); {
		case !opened:
			opened = isComment && strings.TrimSpace(content) == "/// script"
		case !isComment:
			return "", true, false
		case strings.TrimSpace(content) == "///":
			return text.String(), true, true
		default:
			text.WriteString(content)
		}
	}
	return "", opened, false
}
