// Package lightning reads the metrics.csv of Lightning's CSVLogger, which is its default where
// TensorBoard is not installed, and the hparams.yaml that both of those loggers keep.
package lightning

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"handcar/runner/metrics/source"
	"handcar/store"
)

const logger, hyperparametersFile = "lightning", "hparams.yaml"

// Metrics is a metrics.csv in a folder of Lightning's. Another program's may mean anything by its rows.
var Metrics = source.Format{
	Logger: logger,
	Matches: func(path string) bool {
		folder, isCSV := strings.CutSuffix(path, "/metrics.csv")
		if !isCSV {
			return false
		}
		_, err := os.Stat(filepath.Join(folder, hyperparametersFile))
		return err == nil || strings.HasPrefix(filepath.Base(folder), "version_")
	},
	Open:    func(path string, _ store.Time) source.Reader { return &table{tail: source.Tail{Path: path}} },
	Undated: true,
}

// Hyperparameters is what save_hyperparameters gave the logger.
var Hyperparameters = source.Format{
	Logger:  logger,
	Matches: func(path string) bool { return strings.HasSuffix(path, "/"+hyperparametersFile) },
	Open: func(path string, _ store.Time) source.Reader {
		return source.WholeFile(path, func(to source.Sink, data []byte) error {
			// Nodes keep each value as it was written, and build none of the Python objects that tags name.
			var document yaml.Node
			if yaml.Unmarshal(data, &document) != nil {
				return errors.New("is not YAML")
			}
			for _, root := range document.Content {
				takeSettings(to, source.Run{ID: path, Path: filepath.Dir(path)}, "", root)
			}
			return nil
		})
	},
	Undated: true,
}

func takeSettings(to source.Sink, run source.Run, name string, node *yaml.Node) {
	switch {
	case node.Kind == yaml.ScalarNode:
		to.Hyperparameter(run, name, node.Value)
	case node.Kind == yaml.SequenceNode && !slices.ContainsFunc(node.Content, func(n *yaml.Node) bool { return n.Kind != yaml.ScalarNode }):
		var values []string
		for _, item := range node.Content {
			values = append(values, item.Value)
		}
		to.Hyperparameter(run, name, "["+strings.Join(values, ", ")+"]")
	case node.Kind == yaml.MappingNode && strings.Count(name, ".") < source.MaxNesting:
		for pair := range slices.Chunk(node.Content, 2) {
			takeSettings(to, run, strings.TrimPrefix(name+"."+pair[0].Value, "."), pair[1])
		}
	}
}

// table follows a metrics.csv. Lightning writes the whole file anew whenever a column is added, so
// rows are counted, and those that were taken are passed over the next time.
type table struct {
	tail   source.Tail
	header []string
	// taken is what has been passed on, and seen is as much of the file as it is now.
	taken, seen rows
	// runs counts the times that another run has taken the file's place.
	runs int
}

// rows sums up the first rows of a table, whatever the order of its columns.
type rows struct {
	count    int
	checksum uint32
}

func (t *table) Read(to source.Sink, final bool) (more bool, err error) {
	run := source.Run{ID: fmt.Sprint(t.tail.Path, "#", t.runs), Path: filepath.Dir(t.tail.Path)}
	damaged, replaced := false, false
	more, err = t.tail.Lines(final, func(line []byte) {
		if !replaced && len(line) > 0 {
			damaged = !t.takeLine(to, run, line) || damaged
			replaced = t.seen.count == t.taken.count && t.seen != t.taken
		}
	})
	switch {
	case errors.Is(err, source.ErrRewritten):
		t.header, t.seen = nil, rows{}
		return true, nil
	case replaced || final && !more && t.seen.count < t.taken.count:
		t.tail.Restart()
		*t = table{tail: t.tail, runs: t.runs + 1}
		return true, nil
	case damaged:
		return more, source.ErrDamaged
	}
	return more, err
}

func (t *table) takeLine(to source.Sink, run source.Run, line []byte) (intact bool) {
	cells := strings.Split(string(line), ",")
	if bytes.IndexByte(line, '"') >= 0 {
		cells, _ = csv.NewReader(bytes.NewReader(line)).Read() // a bad line then has too few cells
	}
	if t.header == nil {
		t.header = append([]string{}, cells...)
		return true
	}
	stepColumn := slices.Index(t.header, "step")
	if len(cells) != len(t.header) || stepColumn < 0 {
		return false
	}
	step, err := strconv.ParseFloat(cells[stepColumn], 64) // a step that the script logs itself is a float
	if err != nil || !(step > -1<<62 && step < 1<<62) {
		return false
	}
	isNew := t.seen == t.taken
	t.seen.count++
	for i, cell := range cells {
		value, isNumber := source.ParseNumber(cell)
		if isNumber {
			t.seen.checksum += crc32.ChecksumIEEE([]byte(t.header[i] + cell))
		}
		if isNumber && isNew && i != stepColumn {
			to.Scalar(run, []byte(t.header[i]), store.Point{Step: int64(step), Value: store.Value(value)})
		}
	}
	if isNew {
		t.taken = t.seen
	}
	return true
}
