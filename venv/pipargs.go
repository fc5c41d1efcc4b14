package venv

import (
	"slices"
	"strings"
)

func (p *planner) typed(place string) origin {
	return origin{place: place, dirs: []string{p.req.Dir}, into: &p.recipe.Lines}
}

// pipSwitches are the options of `pip install` that no requirements file has. Kubeflow hands
// packages_to_install to pip, so they may stand among the packages.
var pipSwitches = []string{"--no-deps", "--upgrade", "-U", "--force-reinstall", "--no-cache-dir", "--quiet", "-q", "--user", "--break-system-packages"}

// addPackages adds the arguments of one `pip install`.
func (p *planner) addPackages(arguments []string, place string) error {
	var lines []string
	var alone, upgrade bool
	for _, argument := range arguments {
		for _, option := range append([]string{"--no-build-isolation"}, pipSwitches...) {
			if words := strings.Split(argument, " "); slices.Contains(words, option) {
				argument = strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == option }), " ")
				alone = alone || option == "--no-deps"
				upgrade = upgrade || option == "--upgrade" || option == "-U" || option == "--force-reinstall"
				p.recipe.Index.NoIsolation = p.recipe.Index.NoIsolation || option == "--no-build-isolation"
			}
		}
		if last := len(lines) - 1; last >= 0 && takesValue(lines[last]) {
			lines[last] += " " + argument
		} else {
			lines = append(lines, argument)
		}
	}
	first := len(p.recipe.Lines)
	for _, line := range lines {
		if err := p.addLine(line, p.typed(place)); err != nil {
			return err
		}
	}
	added := p.recipe.Lines[first:]
	for _, line := range added {
		if upgrade {
			p.recipe.Upgraded = append(p.recipe.Upgraded, requirementName(line))
		}
	}
	if alone {
		p.recipe.Alone, p.recipe.Lines = append(p.recipe.Alone, added...), p.recipe.Lines[:first]
	}
	return nil
}

func takesValue(option string) bool {
	return slices.Contains([]string{
		"-r", "--requirement", "-c", "--constraint", "-e", "--editable", "-i", "--index-url", "--extra-index-url",
		"-f", "--find-links", "--trusted-host", "--no-binary", "--only-binary",
	}, option)
}
