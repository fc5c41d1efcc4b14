package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var repository = os.DirFS("../..")

func readPage(t *testing.T, name string) string {
	text, err := fs.ReadFile(repository, name)
	require.NoError(t, err)
	return string(text)
}

func find(t *testing.T, patterns ...string) (names []string) {
	for _, pattern := range patterns {
		found, err := fs.Glob(repository, pattern)
		require.NoError(t, err)
		names = append(names, found...)
	}
	require.NotEmpty(t, names)
	return names
}

func TestArchitectureNamesEveryPackage(t *testing.T) {
	page, missing := readPage(t, "docs/architecture.md"), map[string]bool{}
	for _, file := range find(t, "*/*.go", "*/*/*.go", "*/*/*/*.go", "*/*/*/*/*.go") {
		if dir := path.Dir(file); !strings.Contains(dir, "testdata") && !strings.Contains(page, "`"+dir+"`") {
			missing[dir] = true
		}
	}
	assert.Empty(t, missing, "packages that docs/architecture.md does not name")
}

func TestReadmeListsEveryPage(t *testing.T) {
	_, table, _ := strings.Cut(readPage(t, "README.md"), "## Manual")
	for _, page := range find(t, "docs/*.md") {
		assert.True(t, strings.Contains(table, "("+page+")"), "README.md's table lacks %s", page)
	}
}

func TestLinksBetweenPagesResolve(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	for _, page := range find(t, "*.md", "docs/*.md", "examples/*.md", "examples/*/*.md") {
		for _, match := range link.FindAllStringSubmatch(readPage(t, page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(page), match[1])
			}
			_, err := fs.Stat(repository, target)
			if assert.NoError(t, err, "a link in %s", page) && anchor != "" {
				assert.Contains(t, anchors(readPage(t, target)), anchor, "a link from %s to %s", page, target)
			}
		}
	}
}

// anchors names a page's headings as GitHub does.
func anchors(page string) (names []string) {
	dropped := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.+)$`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}
