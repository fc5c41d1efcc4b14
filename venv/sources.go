package venv

import (
	"maps"
	"path/filepath"
	"slices"
)

// Sources lists the files and folders that a request's requirements name, as absolute paths, so that another machine
// can be given them. It needs no interpreter. It lists what it has met before any fault, which Plan reports.
func (c *Cache) Sources(req Request) []string {
	p := c.newPlanner(req)
	_, _ = p.addSource()
	_ = p.addPackages(slices.Concat(req.RuntimePackages, req.Python.With), "")
	sources := p.named
	for _, local := range p.local {
		sources = append(sources, filepath.Join(req.Project, local.Dir))
	}
	for path := range maps.Keys(p.recipe.Texts) {
		sources = append(sources, filepath.Join(req.Project, path))
	}
	for _, place := range slices.Concat(req.Python.FindLinks, p.recipe.Index.FindLinks) {
		if path, local := localPath(place); local && place != "" {
			sources = append(sources, absolute(p.req.Dir, path))
		}
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}

// locate finds a path that a requirement names. An absolute one means its copy in the checkout, if that has one.
func (p *planner) locate(path string, from origin) string {
	if p.req.Checkout != "" && filepath.IsAbs(path) && exists(p.req.Checkout+path) {
		return filepath.Join(p.req.Checkout, path)
	}
	return from.locate(path)
}
