// Package provenance reads what a job's record pins: its code, packages, dataset and model, and the stored
// files that those consist of.
package provenance

import (
	"encoding/json"
	"fmt"

	"github.com/BurntSushi/toml"

	"handcar/initializer"
	"handcar/runner/project"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// Pins is store.Provenance, decoded. A part is nil until its step has succeeded.
type Pins struct {
	Code        project.Snapshot    `json:"code"`
	Environment *venv.Record        `json:"environment"`
	Dataset     *initializer.Record `json:"dataset"`
	Model       *initializer.Record `json:"model"`
}

// Of decodes what the record pins.
func Of(job store.Job) (decoded Pins, err error) {
	data, err := json.Marshal(job.Provenance)
	if err == nil {
		err = json.Unmarshal(data, &decoded)
	}
	return decoded, err
}

// The parts of a job that lie in the file store. Each is also a folder of its archive.
const (
	PartCode        = "code"
	PartData        = "data"
	PartEnvironment = "environment"
	PartDataset     = "dataset"
	PartModel       = "model"
	PartSeeded      = "from"
)

// Lists returns, by part, the stored lists of files that a record refers to.
func Lists(job store.Job, pinned Pins) map[string]files.Content {
	lists := map[string]files.Content{}
	add := func(part string, list files.Content) {
		if list != (files.Content{}) {
			lists[part] = list
		}
	}
	add(PartCode, pinned.Code.Tree)
	add(PartData, pinned.Code.Data)
	add(PartSeeded, job.Seeded)
	if pinned.Environment != nil {
		add(PartEnvironment, pinned.Environment.Kept)
	}
	for part, record := range pinned.Fetches() {
		add(part, record.Tree)
	}
	return lists
}

// Fetches returns the dataset and the model, by part, as far as they are pinned.
func (p Pins) Fetches() map[string]*initializer.Record {
	fetches := map[string]*initializer.Record{}
	for part, record := range map[string]*initializer.Record{PartDataset: p.Dataset, PartModel: p.Model} {
		if record != nil {
			fetches[part] = record
		}
	}
	return fetches
}

// Encode is the reverse of Of.
func (p Pins) Encode() (encoded store.Provenance, err error) {
	data, err := json.Marshal(p)
	if err == nil {
		err = json.Unmarshal(data, &encoded)
	}
	for _, part := range []*json.RawMessage{&encoded.Environment, &encoded.Dataset, &encoded.Model} {
		if string(*part) == "null" {
			*part = nil
		}
	}
	return encoded, err
}

// LockedWheels returns the hashes of the wheels that a stored pylock.toml names.
func LockedWheels(from *files.Store, lock files.Content) (sums []string, err error) {
	type file struct{ Hashes struct{ SHA256 string } }
	var parsed struct {
		Packages []struct {
			Wheels  []file
			Archive file
		}
	}
	if _, err := toml.DecodeFile(from.Path(lock.SHA256), &parsed); err != nil {
		return nil, fmt.Errorf("the package lock: %w", err)
	}
	for _, entry := range parsed.Packages {
		for _, wheel := range append(entry.Wheels, entry.Archive) {
			if sum := wheel.Hashes.SHA256; sum != "" {
				sums = append(sums, sum)
			}
		}
	}
	return sums, nil
}

// FillMissing copies the pins that dst lacks from src. An attempt holds to the pins that it finds in its record.
func FillMissing(dst *store.Provenance, src store.Provenance) {
	for pin, value := range map[*json.RawMessage]json.RawMessage{&dst.Environment: src.Environment, &dst.Dataset: src.Dataset, &dst.Model: src.Model} {
		if *pin == nil {
			*pin = value
		}
	}
}
