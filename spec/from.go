package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
)

// Outputs names a job's outputs: all of them, or those that Path names or matches as a glob.
type Outputs struct {
	ID
	Path string `json:"path,omitempty"`
}

// From lists the outputs that --from names, in the order given.
type From []Outputs

// UnmarshalJSON also reads the single job that early releases stored.
func (f *From) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("{")) {
		data = []byte("[" + string(data) + "]")
	}
	return json.Unmarshal(data, (*[]Outputs)(f))
}

func (f From) String() string {
	names := make([]string, len(f))
	for i, outputs := range f {
		names[i] = strings.TrimSuffix(outputs.Name+":"+outputs.Path, ":")
	}
	return strings.Join(names, ", ")
}

// parseFrom reads NAME or NAME:PATH from each line.
func (j *Job) parseFrom(value string) (from From, err error) {
	for _, line := range lines(value) {
		name, path, _ := strings.Cut(line, ":")
		ids, err := j.parseAfter(name)
		if err != nil || len(ids) != 1 {
			return nil, cmp.Or(err, fmt.Errorf("%q does not name a job", line))
		}
		from = append(from, Outputs{ids[0], path})
	}
	return from, nil
}
