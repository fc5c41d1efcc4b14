package metrics

import (
	"cmp"
	"errors"
	"iter"
	"math"
	"slices"

	"handcar/runner/metrics/source"
	"handcar/store"
)

// settle leaves one of each set of series that are copies of each other, as when a script gives every
// value to two loggers. The others that were pending become series of their own. All points must have been saved.
func (c *Collector) settle() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, m := range c.metrics {
		if len(m.series) < 2 {
			continue
		}
		// The longest stands for its copies, since a logger may have lost its last values.
		byLength := slices.SortedStableFunc(slices.Values(m.series), func(a, b *series) int {
			return cmp.Or(b.count-a.count, preferenceOf(a.from)-preferenceOf(b.from))
		})
		var kept []*series
		for _, s := range byLength {
			isCopy, err := c.isCopy(s, kept)
			if err != nil {
				return err
			}
			if isCopy {
				c.drop(s)
			} else {
				s.pending, kept = false, append(kept, s)
			}
		}
		m.series, c.fresh = slices.DeleteFunc(m.series, func(s *series) bool { return !slices.Contains(kept, s) }), true
		c.nameSeries(m)
	}
	return nil
}

// needsSettling reports whether any metric has several series.
func (c *Collector) needsSettling() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, m := range c.metrics {
		if len(m.series) > 1 {
			return true
		}
	}
	return false
}

func preferenceOf(logger string) int {
	return slices.IndexFunc(formats, func(format source.Format) bool { return format.Logger == logger })
}

// isCopy reports whether one of the originals has all of the series' values, in order. Steps are not
// compared, since W&B counts its own.
func (c *Collector) isCopy(s *series, originals []*series) (bool, error) {
	for _, original := range originals {
		// Two runs of one logger are two series even where they agree, unless they are ranks that share a
		// folder, or one's file is a copy of the other's.
		isLogged := precedenceOf(s.from, source.Run{}) == loggedValues
		sameDates := s.run.Opened != 0 && s.run.Opened == original.run.Opened && s.first.Time == original.first.Time
		mayBeCopy := s.from != original.from || isLogged && (s.run.Path == original.run.Path || sameDates)
		if !mayBeCopy {
			continue
		}
		var partErr, wholeErr error
		contained := isSubsequence(c.values(s, &partErr), c.values(original, &wholeErr))
		if err := errors.Join(partErr, wholeErr); err != nil || contained {
			return contained, err
		}
	}
	return false, nil
}

var errEnough = errors.New("no more values are wanted")

// values yields the attempt's values of a series, a row at a time, as precisely as TensorBoard keeps them.
func (c *Collector) values(s *series, failure *error) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		var row []uint32
		err := c.reader.EachRun(c.config.Job, func(run store.History) error {
			row = row[:0]
			for _, point := range run.Points {
				if math.IsNaN(float64(point.Value)) {
					point.Value = store.Value(math.NaN()) // there are many
				}
				if point.Attempt == c.attempt() {
					row = append(row, math.Float32bits(float32(point.Value)))
				}
			}
			if !yield(row) {
				return errEnough
			}
			return nil
		}, s.name)
		if !errors.Is(err, errEnough) {
			*failure = err
		}
	}
}

func isSubsequence(part, whole iter.Seq[[]uint32]) bool {
	nextRow, stop := iter.Pull(whole)
	defer stop()
	var rest []uint32
	for row := range part {
		for _, value := range row {
			i := slices.Index(rest, value)
			for i < 0 {
				next, more := nextRow()
				if !more {
					return false
				}
				rest, i = next, slices.Index(next, value)
			}
			rest = rest[i+1:]
		}
	}
	return true
}
