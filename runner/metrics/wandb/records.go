package wandb

import (
	"bytes"
	"encoding/json"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"handcar/runner/metrics/source"
	"handcar/store"
)

// Field numbers, from wandb_internal.proto. An item of a history, a summary and a config begins alike.
const (
	recordHistory, recordSummary, recordConfig, recordRun = 2, 3, 5, 17
	runConfig, runDisplayName, runStartTime               = 4, 8, 17
	timeSeconds, timeNanoseconds                          = 1, 2
	listItem, historyStep, stepNumber                     = 1, 2, 1
	itemKey, itemNestedKey, itemValueJSON                 = 1, 2, 16
	// A history item may have one of these in place of itemValueJSON.
	itemInteger, itemNumber, itemText, itemJSON = 5, 6, 7, 8
)

// item is a value in JSON, under a name whose nested parts are joined with dots, as W&B shows them.
type item struct {
	name  string
	value []byte
}

func (i item) number() (float64, bool) {
	number, err := strconv.ParseFloat(string(i.value), 64) // W&B writes NaN and Infinity bare
	return number, err == nil
}

// isInternal reports W&B's own bookkeeping, such as _step and _wandb.
func (i item) isInternal() bool { return strings.HasPrefix(i.name, "_") }

func itemOf(message []byte) (found item) {
	for field := range source.Fields(message) {
		switch field.Number {
		case itemKey, itemNestedKey:
			if found.name != "" {
				found.name += "."
			}
			found.name += string(field.Bytes)
		case itemValueJSON, itemJSON:
			found.value = field.Bytes
		case itemInteger:
			found.value = strconv.AppendInt(nil, protowire.DecodeZigZag(field.Bits), 10)
		case itemNumber:
			found.value = strconv.AppendFloat(nil, field.Double(), 'g', -1, 64)
		case itemText:
			found.value, _ = json.Marshal(string(field.Bytes)) // any string will do
		}
	}
	return found
}

// appendFlat takes an object apart, since some versions of W&B write a nested dict as one item.
func appendFlat(items []item, next item) []item {
	var object map[string]json.RawMessage
	if !bytes.HasPrefix(next.value, []byte("{")) || strings.Count(next.name, ".") >= source.MaxNesting ||
		json.Unmarshal(source.QuoteNotFinite(next.value), &object) != nil {
		return append(items, next)
	}
	for key, value := range object {
		if bare := bytes.Trim(value, `"`); slices.Contains([]string{"NaN", "Infinity", "-Infinity"}, string(bare)) {
			value = bare
		}
		items = appendFlat(items, item{next.name + "." + key, value})
	}
	return items
}

func (r *reader) takeRecord(to source.Sink, record []byte) {
	for field := range source.Fields(record) {
		switch field.Number {
		case recordRun:
			r.takeRun(to, field.Bytes)
		case recordConfig:
			r.takeConfig(to, field.Bytes)
		case recordHistory:
			r.takeHistory(to, field.Bytes)
		case recordSummary:
			r.takeSummary(to, field.Bytes)
		}
	}
}

func (r *reader) takeRun(to source.Sink, run []byte) {
	if name := source.Find(run, runDisplayName).Bytes; len(name) > 0 {
		r.run.Path = string(name)
	}
	if start := source.Find(run, runStartTime).Bytes; r.run.Opened == 0 {
		r.run.Opened = source.Seconds(float64(source.Find(start, timeSeconds).Bits) + float64(source.Find(start, timeNanoseconds).Bits)/1e9)
	}
	r.takeConfig(to, source.Find(run, runConfig).Bytes)
}

func (r *reader) takeConfig(to source.Sink, config []byte) {
	for field := range source.Fields(config) {
		if setting := itemOf(field.Bytes); field.Number == listItem && !setting.isInternal() && r.dating.Owns(r.run.Opened, r.time) {
			source.JSONHyperparameters(to, r.run, setting.name, setting.value)
		}
	}
}

func (r *reader) takeHistory(to source.Sink, history []byte) {
	var items []item
	// In shared mode, which is online only, rows have no step and the server counts them.
	if r.step = r.rows; source.Find(history, historyStep).Number != 0 {
		r.step = int64(source.Find(history, historyStep, stepNumber).Bits)
	}
	r.rows++
	for field := range source.Fields(history) {
		if field.Number != listItem {
			continue
		}
		switch next := itemOf(field.Bytes); {
		case next.name == "_step":
			r.step, _ = strconv.ParseInt(string(next.value), 10, 64) // it is the same as above where both are given
		case next.name == "_timestamp":
			seconds, _ := next.number()
			r.time = source.Seconds(seconds)
		case !next.isInternal():
			items = appendFlat(items, next)
		}
	}
	if !r.dating.Owns(r.run.Opened, r.time) {
		return
	}
	// An image, a table or a histogram has a _type, and its other fields are no metrics.
	var media []string
	for _, each := range items {
		if name, isType := strings.CutSuffix(each.name, "._type"); isType {
			media = append(media, name+".")
			r.takeImages(to, name, items)
		}
	}
	for _, each := range items {
		if number, ok := each.number(); ok && !slices.ContainsFunc(media, func(prefix string) bool { return strings.HasPrefix(each.name, prefix) }) {
			to.Scalar(r.run, []byte(each.name), store.Point{Step: r.step, Value: store.Value(number), Time: r.time})
		}
	}
}

// takeSummary takes what the script assigned to run.summary. What W&B derives has nested keys, or repeats the history.
func (r *reader) takeSummary(to source.Sink, summary []byte) {
	run := r.run
	run.Summary = true
	for field := range source.Fields(summary) {
		if field.Number != listItem || len(source.Find(field.Bytes, itemKey).Bytes) == 0 {
			continue
		}
		each := itemOf(field.Bytes)
		if number, ok := each.number(); ok && !each.isInternal() && r.dating.Owns(run.Opened, r.time) {
			to.Scalar(run, []byte(each.name), store.Point{Step: r.step, Value: store.Value(number), Time: max(r.time, run.Opened)})
		}
	}
}

func (r *reader) takeImages(to source.Sink, name string, items []item) {
	// texts returns a field of the image, whether it is one string or a list of them.
	texts := func(field string) (list []string) {
		for _, each := range items {
			if each.name == name+"."+field && json.Unmarshal(each.value, &list) != nil {
				list = []string{""}
				_ = json.Unmarshal(each.value, &list[0]) // what is no string stays empty
			}
		}
		return list
	}
	var paths, captions []string
	switch strings.Join(texts("_type"), "") {
	case "image-file":
		paths, captions = texts("path"), texts("caption")
	case "images/separated":
		paths, captions = texts("filenames"), texts("captions")
	}
	for i, path := range paths {
		if !filepath.IsLocal(path) {
			continue
		}
		path = filepath.Join(filepath.Dir(r.tail.Path), "files", path)
		data, err := source.ReadPart(path, 0, source.MaxRecord)
		if err != nil || len(data) == 0 || len(data) == source.MaxRecord {
			continue
		}
		image := store.Image{Name: name, Step: r.step, Time: r.time, Extent: store.Extent{File: path, Size: int64(len(data)), Checksum: crc32.ChecksumIEEE(data)}}
		if i < len(captions) {
			image.Caption = captions[i]
		}
		to.Image(r.run, image)
	}
}
