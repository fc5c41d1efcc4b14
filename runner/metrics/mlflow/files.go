// Package mlflow reads MLflow's two local stores: the SQLite database that is its default from version 3,
// and the mlruns folder before it. Either may hold other jobs' runs, which are told apart by their dates,
// and in a database by the runs that the job has claimed.
package mlflow

import (
	"path/filepath"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"handcar/runner/metrics/source"
	"handcar/store"
)

const logger = "mlflow"

// Folder is the store that has a file for each metric and parameter, as RUN-ID/metrics/NAME and RUN-ID/params/NAME.
var Folder = source.Format{
	Logger: logger,
	Matches: func(path string) bool {
		folder, _, _ := split(path)
		return folder != ""
	},
	Open: openFile,
}

const runIDLength = 32

// split takes a file's path apart. folder is empty if it is no metric or parameter. A name may have slashes.
func split(path string) (folder, kind, name string) {
	for _, kind := range [...]string{"/metrics/", "/params/"} {
		for from := 0; ; from++ {
			i := strings.Index(path[from:], kind)
			if i < 0 {
				break
			}
			from += i
			if id := filepath.Base(path[:from]); len(id) == runIDLength && strings.Trim(id, "0123456789abcdef") == "" {
				return path[:from], kind, path[from+len(kind):]
			}
		}
	}
	return "", "", ""
}

func milliseconds(count int64) store.Time { return source.Seconds(float64(count) / 1e3) }

func runOf(id, name string) source.Run {
	if name == "" {
		name = id
	}
	return source.Run{ID: id, Path: name}
}

func openFile(path string, since store.Time) source.Reader {
	folder, kind, name := split(path)
	var meta struct {
		Name  string `yaml:"run_name"`
		Start int64  `yaml:"start_time"`
		End   int64  `yaml:"end_time"`
	}
	// Without these, the run goes by its ID and each value by its own date.
	text, _ := source.ReadPart(filepath.Join(folder, "meta.yaml"), 0, source.ChunkSize)
	_ = yaml.Unmarshal(text, &meta)
	run := runOf(filepath.Base(folder), meta.Name)
	if kind == "/metrics/" {
		return &metricFile{source.Tail{Path: path}, source.Dating{Since: since}, run, milliseconds(meta.Start), []byte(name)}
	}
	return source.WholeFile(path, func(to source.Sink, value []byte) error {
		if ended := milliseconds(meta.End); ended == 0 || ended >= since {
			to.Hyperparameter(run, name, string(value))
		}
		return nil
	})
}

// metricFile has a line for each point: the time in milliseconds, the value, the step, and perhaps a dataset.
type metricFile struct {
	tail   source.Tail
	dating source.Dating
	run    source.Run
	began  store.Time
	name   []byte
}

func (f *metricFile) Read(to source.Sink, final bool) (more bool, err error) {
	damaged := false
	more, err = f.tail.Lines(final, func(line []byte) {
		point, ok := parsePoint(strings.Fields(string(line)))
		if damaged = damaged || !ok; ok && f.dating.Owns(f.began, point.Time) {
			to.Scalar(f.run, f.name, point)
		}
	})
	if damaged {
		return more, source.ErrDamaged
	}
	return more, err
}

func parsePoint(fields []string) (store.Point, bool) {
	if len(fields) < 3 {
		return store.Point{}, false
	}
	time, timeErr := strconv.ParseInt(fields[0], 10, 64)
	value, isNumber := source.ParseNumber(fields[1])
	step, stepErr := strconv.ParseInt(fields[2], 10, 64)
	return store.Point{Step: step, Value: store.Value(value), Time: milliseconds(time)}, isNumber && timeErr == nil && stepErr == nil
}
