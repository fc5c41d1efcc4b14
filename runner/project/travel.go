package project

import (
	"bytes"
	"encoding/gob"
	"errors"
	"maps"
	"os"
	"slices"

	"handcar/store/files"
)

// Packed is a manifest on its way to another machine. The parts that grow with the project are stored
// files, so that they travel only as far as they have changed.
type Packed struct {
	// Rest holds the credential files.
	Rest         []byte
	Times, Index files.Content
}

// dated is one of a manifest's times. Unlike a map, a sorted list gives the same bytes each time.
type dated struct {
	Path     string
	Modified int64
}

// Pack reads the manifest in a job's private folder.
func Pack(store *files.Store, private string) (p Packed, err error) {
	m, err := loadManifest(private)
	if err != nil {
		return p, err
	}
	var times []dated
	for _, path := range slices.Sorted(maps.Keys(m.Times)) {
		times = append(times, dated{path, m.Times[path]})
	}
	var encoded, rest bytes.Buffer
	index := m.Index
	m.Times, m.Index = nil, nil
	if err := errors.Join(gob.NewEncoder(&encoded).Encode(times), gob.NewEncoder(&rest).Encode(m)); err != nil {
		return p, err
	}
	p.Rest = rest.Bytes()
	if p.Times, err = store.Add(&encoded); err != nil {
		return p, err
	}
	p.Index, err = store.Add(bytes.NewReader(index))
	return p, err
}

// Unpack writes the manifest into a job's private folder.
func (p Packed) Unpack(store *files.Store, private string) (err error) {
	var m manifest
	var times []dated
	if err := errors.Join(gob.NewDecoder(bytes.NewReader(p.Rest)).Decode(&m), files.Load(store.Path(p.Times.SHA256), &times)); err != nil {
		return err
	}
	m.Times = make(map[string]int64, len(times))
	for _, file := range times {
		m.Times[file.Path] = file.Modified
	}
	if m.Index, err = os.ReadFile(store.Path(p.Index.SHA256)); err != nil {
		return err
	}
	return m.save(private)
}
