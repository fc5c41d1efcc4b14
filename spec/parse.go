package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on one manifest file. A cluster takes at most 1.5 MiB for an object.
const (
	maxFileSize     = 4 << 20
	maxExpandedSize = 16 << 20
	maxDepth        = 100
	valueOverhead   = 16 // what a value counts towards maxExpandedSize, beyond its text
)

// parseFile returns the documents of a YAML or JSON file as trees that keep each scalar's text and line.
func parseFile(r io.Reader, source string) ([]*yaml.Node, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	switch {
	case err != nil:
		return nil, Invalid("read %s: %w", source, err)
	case len(data) > maxFileSize:
		return nil, Invalid("%s is over the limit of %d MiB for a manifest; split it, or move code and data into files", source, maxFileSize>>20)
	case !utf8.Valid(data):
		return nil, Invalid("%s is not UTF-8 text; save it as UTF-8", source)
	}
	// JSON is not quite YAML: surrogate pairs and values in a row need its own parser.
	documents, err := parseJSON(data)
	if err != nil {
		if documents, err = parseYAML(data); err != nil {
			return nil, Invalid("%s: %w", source, err)
		}
	}
	budget := maxExpandedSize
	for _, document := range documents {
		if !fits(document, &budget, maxDepth) {
			return nil, Invalid("%s:%d: with its aliases expanded, the file is over the limit of %d MiB or %d levels; use fewer aliases",
				source, document.Line, maxExpandedSize>>20, maxDepth)
		}
	}
	return documents, nil
}

func fits(n *yaml.Node, budget *int, depth int) bool {
	n = dealias(n)
	*budget -= valueOverhead + len(n.Value)
	if *budget < 0 || depth == 0 {
		return false
	}
	for _, child := range n.Content {
		if !fits(child, budget, depth-1) {
			return false
		}
	}
	return true
}

func dealias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func parseYAML(data []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil && strings.Contains(err.Error(), "unknown anchor"):
			// The parser's own message quotes the text, which may be a password.
			return nil, errors.New("a value starts with * but names no anchor; put it in quotes")
		case err != nil:
			return nil, fmt.Errorf("not valid YAML or JSON: %s; look for tabs, no-break spaces, a pasted ``` fence or missing quotes",
				strings.TrimPrefix(err.Error(), "yaml: "))
		}
		documents = append(documents, document.Content...)
	}
}

func parseJSON(data []byte) ([]*yaml.Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	open := []*yaml.Node{{}}
	line, counted := 1, int64(0)
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && len(open) == 1 {
			return open[0].Content, nil
		}
		if err != nil {
			return nil, err
		}
		if len(open) > maxDepth {
			return nil, errors.New("nested too deeply")
		}
		line += bytes.Count(data[counted:decoder.InputOffset()], []byte("\n"))
		counted = decoder.InputOffset()

		parent, n := open[len(open)-1], &yaml.Node{Kind: yaml.ScalarNode, Line: line}
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			n.Kind, open = yaml.MappingNode, append(open, n)
		case json.Delim('['):
			n.Kind, open = yaml.SequenceNode, append(open, n)
		case nil:
			n.Tag = "!!null"
		default:
			n.Value = fmt.Sprint(token)
			if _, quoted := token.(string); quoted {
				n.Tag = "!!str"
			}
		}
		parent.Content = append(parent.Content, n)
	}
}
