package spec

import (
	"encoding/base64"
	"encoding/json"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// decode fills a Kubernetes object from a document, strictly. The target's types guide it, so a
// text field gets the scalar as written: 1.10 and "no" never pass through a number or a bool.
// Errors quote no text value, since any may be a credential.
func decode(document *yaml.Node, source string, object any, earlier ...earlierField) (origin, error) {
	o := origin{source: source, lines: map[string]int{"": document.Line}, earlier: earlier}
	return o, o.decodeValue(document, reflect.ValueOf(object).Elem(), "")
}

func (o origin) decodeValue(n *yaml.Node, v reflect.Value, path string) error {
	n = dealias(n)
	if !strings.HasPrefix(n.ShortTag(), "!!") || n.Anchor != "" && n.ShortTag() == "!!null" {
		return o.invalid(path, "the value starts with ! or &, which YAML reads as markup; put it in quotes")
	}
	// In a list or map of text, ~ and null are words like any other.
	if isWord := v.Kind() == reflect.String && strings.HasSuffix(path, "]"); n.ShortTag() == "!!null" && !isWord {
		return nil
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch _, isScalar := v.Addr().Interface().(json.Unmarshaler); {
	case isScalar, v.Type() == reflect.TypeFor[[]byte]():
		return o.decodeScalar(n, v, path)
	case v.Kind() == reflect.Struct:
		return o.decodeStruct(n, v, path)
	case v.Kind() == reflect.Map:
		return o.decodeMap(n, v, path)
	case v.Kind() == reflect.Slice:
		return o.decodeList(n, v, path)
	}
	return o.decodeScalar(n, v, path)
}

func (o origin) decodeStruct(n *yaml.Node, v reflect.Value, path string) error {
	entries, err := o.entries(n, path)
	if err != nil {
		return err
	}
	fields := maps.Collect(jsonFields(v))
	for _, e := range entries {
		at := fieldPath(path, e.key.Value)
		o.lines[at] = e.key.Line
		field, ok := findEarlier(o.earlier, at)
		if !ok {
			field, ok = fields[e.key.Value]
		}
		if !ok {
			return o.invalid(at, "unknown field; %s", Suggest(e.key.Value, slices.Collect(maps.Keys(fields))))
		}
		if at == "status" || e.key.Value == "managedFields" {
			continue // a cluster wrote these, in the output of kubectl get
		}
		if err := o.decodeValue(e.value, field, at); err != nil {
			return err
		}
	}
	return nil
}

func (o origin) decodeMap(n *yaml.Node, v reflect.Value, path string) error {
	entries, err := o.entries(n, path)
	if err != nil {
		return err
	}
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range entries {
		at := itemPath(path, e.key.Value)
		o.lines[at] = e.key.Line
		value := reflect.New(v.Type().Elem()).Elem()
		if err := o.decodeValue(e.value, value, at); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(e.key.Value).Convert(v.Type().Key()), value)
	}
	return nil
}

func (o origin) decodeList(n *yaml.Node, v reflect.Value, path string) error {
	if n.Kind != yaml.SequenceNode {
		return o.invalid(path, `expected a list; write [a, b], or start each item's line with "- "`)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		at := itemPath(path, i)
		o.lines[at] = item.Line
		if err := o.decodeValue(item, v.Index(i), at); err != nil {
			return err
		}
	}
	return nil
}

func (o origin) decodeScalar(n *yaml.Node, v reflect.Value, path string) (err error) {
	if n.Kind != yaml.ScalarNode {
		return o.invalid(path, `expected one value, found a list or a mapping; put text that holds ": ", [ or { in quotes`)
	}
	switch target := v.Addr().Interface().(type) {
	case *resource.Quantity:
		if *target, err = parseQuantity(n.Value); err != nil {
			return o.invalid(path, "%v", err)
		}
	case *intstr.IntOrString:
		*target = intstr.Parse(n.Value)
	case json.Unmarshaler:
		if err := target.UnmarshalJSON([]byte(strconv.Quote(n.Value))); err != nil {
			return o.invalid(path, "%v", err)
		}
	case *[]byte:
		if *target, err = base64.StdEncoding.DecodeString(n.Value); err != nil {
			return o.invalid(path, "not base64; encode the value, or move it to stringData")
		}
	case *bool:
		if n.Decode(target) != nil {
			return o.invalid(path, "%q is not true or false, without quotes", n.Value)
		}
	default:
		if v.Kind() == reflect.String {
			v.SetString(n.Value)
			break
		}
		number, err := strconv.ParseInt(n.Value, 0, 64)
		if err != nil || !v.CanInt() || v.OverflowInt(number) {
			return o.invalid(path, "%q is not a whole number within range; give one, or leave the field out", n.Value)
		}
		v.SetInt(number)
	}
	return nil
}

type entry struct{ key, value *yaml.Node }

// entries returns a mapping's own entries, then those that its << key merges in.
func (o origin) entries(n *yaml.Node, path string) ([]entry, error) {
	if n = dealias(n); n.Kind != yaml.MappingNode {
		return nil, o.invalid(path, `expected "key: value" lines; check the indentation, and the space after each colon`)
	}
	var entries []entry
	var merged []*yaml.Node
	seen := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := dealias(pair[0]), dealias(pair[1])
		if first, twice := seen[key.Value]; twice {
			at := fieldPath(path, key.Value)
			o.lines[at] = key.Line
			return nil, o.invalid(at, "already given on line %d; keep one, or put --- between two objects", first)
		}
		seen[key.Value] = key.Line
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, o.invalid(path, "a key is not plain text; fill in any {{ template }} first")
		case key.Tag != "!!merge":
			entries = append(entries, entry{key, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	for _, base := range merged {
		inherited, err := o.entries(base, path)
		if err != nil {
			return nil, err
		}
		for _, e := range inherited {
			if _, overridden := seen[e.key.Value]; !overridden {
				seen[e.key.Value] = e.key.Line
				entries = append(entries, e)
			}
		}
	}
	return entries, nil
}

// jsonFields yields a struct's fields under their JSON names, those of inlined structs included.
func jsonFields(v reflect.Value) iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		for i := range v.NumField() {
			name, _, _ := strings.Cut(v.Type().Field(i).Tag.Get("json"), ",")
			if name != "" {
				if !yield(name, v.Field(i)) {
					return
				}
				continue
			}
			for name, field := range jsonFields(v.Field(i)) {
				if !yield(name, field) {
					return
				}
			}
		}
	}
}

// otherFields returns the paths of the fields that are set in a struct, less the handled ones.
func otherFields(path string, object any, handled ...string) []string {
	v := reflect.Indirect(reflect.ValueOf(object))
	if !v.IsValid() {
		return nil
	}
	var paths []string
	for name, field := range jsonFields(v) {
		if !field.IsZero() && !slices.Contains(handled, name) {
			paths = append(paths, fieldPath(path, name))
		}
	}
	return paths
}
