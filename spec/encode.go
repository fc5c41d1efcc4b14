package spec

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
)

// MarshalJSON writes the TrainJob.
func (m Manifest) MarshalJSON() ([]byte, error) {
	return json.Marshal(plain(reflect.ValueOf(m.TrainJob)))
}

// YAML writes the TrainJob in a form that Read takes back unchanged.
func (m *Manifest) YAML() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(plain(reflect.ValueOf(m.TrainJob))); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

// plain turns a Kubernetes object into maps and lists. Unlike the types' own tags it keeps an empty
// list, since "args: []" clears the runtime's arguments, and it visits only the fields that are
// set, where encoding/json would first prepare every type that a pod can hold.
func plain(v reflect.Value) any {
	v = reflect.Indirect(v)
	switch value := v.Interface().(type) {
	case resource.Quantity:
		return value.String()
	case json.Marshaler:
		return value
	}
	switch v.Kind() {
	case reflect.Struct:
		fields := map[string]any{}
		for name, field := range jsonFields(v) {
			if !field.IsZero() {
				fields[name] = plain(field)
			}
		}
		return fields
	case reflect.Map:
		entries := map[string]any{}
		for key, value := range v.Seq2() {
			entries[key.String()] = plain(value)
		}
		return entries
	case reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = plain(v.Index(i))
		}
		return items
	case reflect.String:
		return text(v.String())
	}
	return v.Interface()
}

// text is a string that is written in quotes wherever a YAML block would not keep its white space.
type text string

func (t text) MarshalYAML() (any, error) {
	s := string(t)
	if strings.IndexFunc(s, unicode.IsSpace) == 0 || strings.ContainsFunc(s, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: s}, nil
	}
	return s, nil
}
