package store

import "slices"

// Curve is a metric's history, cut down for a chart.
type Curve struct {
	Name string `json:"name"`
	// Count is the number of points in the whole history; NotFinite counts NaN and infinity among them.
	Count     int `json:"count"`
	NotFinite int `json:"notFinite"`
	Bounds
	// Points are some of the job's own, in the order reported.
	Points []Point `json:"points"`
}

// Curve returns a metric's history, whole if it has no more than about points. A longer one is cut
// into about/2 stretches, each of which keeps its lowest point, its highest, and its first that is
// not finite. The very first and last points stay too. Memory does not grow with the history.
func (r Reader) Curve(job Job, name string, about int) (Curve, error) {
	each := func(visit func(Point)) error {
		return r.EachRun(job, func(run History) error {
			for _, point := range run.Points {
				visit(point)
			}
			return nil
		}, name)
	}
	curve, total, length := Curve{Name: name, Bounds: noBounds(), Points: []Point{}}, 0, 1
	if err := each(func(Point) { total++ }); err != nil {
		return curve, err
	}
	if stretches := max(1, about/2); total > about {
		length = (total + stretches - 1) / stretches
	}
	current := stretch{bounds: noBounds()}
	err := each(func(point Point) {
		if curve.Count%length == 0 {
			curve.Points, current = current.appendTo(curve.Points), stretch{bounds: noBounds()}
		}
		curve.Count++
		if curve.include(point.Value); !point.Value.Finite() {
			curve.NotFinite++
		}
		current.add(numbered{curve.Count, point})
	})
	current.end = current.latest
	curve.Points = current.appendTo(curve.Points)
	return curve, err
}

// numbered is a point with its place in the history, from 1.
type numbered struct {
	place int
	Point
}

// stretch holds the points to keep of one part of a history. Only the first has a start, and only the last an end.
type stretch struct {
	bounds                                 Bounds
	start, lowest, highest, notFinite, end numbered
	latest                                 numbered
}

func (s *stretch) add(point numbered) {
	lower, higher := s.bounds.include(point.Value)
	if lower {
		s.lowest = point
	}
	if higher {
		s.highest = point
	}
	if s.notFinite.place == 0 && !point.Value.Finite() {
		s.notFinite = point
	}
	if s.latest = point; point.place == 1 {
		s.start = point
	}
}

func (s *stretch) appendTo(points []Point) []Point {
	kept := []numbered{s.start, s.lowest, s.highest, s.notFinite, s.end}
	slices.SortFunc(kept, func(a, b numbered) int { return a.place - b.place })
	before := 0
	for _, point := range kept {
		if point.place > before {
			points, before = append(points, point.Point), point.place
		}
	}
	return points
}
