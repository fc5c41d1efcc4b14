package commands

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"handcar/store"
)

const (
	chartRows = 12
	// A braille letter is a grid of dots, two across and four down.
	blankBraille         = '\u2800'
	dotsAcross, dotsDown = 2, 4
)

// chart draws a curve that has a finite point, against its steps. A × on the axis marks NaN or infinity.
func chart(curve store.Curve, width int) string {
	labels, margin := valueLabels(curve.Bounds)
	columns := max(10, width-margin-3)
	byStep := func(a, b store.Point) int { return cmp.Compare(a.Step, b.Step) }
	first, last := slices.MinFunc(curve.Points, byStep).Step, slices.MaxFunc(curve.Points, byStep).Step
	cells, axis := make([][]rune, chartRows), slices.Repeat([]rune{'─'}, columns)
	for row := range cells {
		cells[row] = slices.Repeat([]rune{blankBraille}, columns)
	}
	var fromX, fromY int
	for i, point := range curve.Points {
		x := scaled(float64(point.Step), float64(first), float64(last), columns*dotsAcross)
		if first == last {
			x = scaled(float64(i), 0, float64(len(curve.Points)-1), columns*dotsAcross)
		}
		if !point.Value.Finite() {
			axis[x/dotsAcross] = '×'
			continue
		}
		y := scaled(float64(point.Value), float64(curve.Highest), float64(curve.Lowest), chartRows*dotsDown)
		// The line breaks at what cannot be drawn, and where a later attempt goes back.
		if i == 0 || !curve.Points[i-1].Value.Finite() || x < fromX {
			fromX, fromY = x, y
		}
		drawLine(cells, fromX, fromY, x, y)
		fromX, fromY = x, y
	}
	var text strings.Builder
	for row, letters := range cells {
		tick := "│"
		if labels[row] != "" {
			tick = "┤"
		}
		fmt.Fprintf(&text, "%*s %s%s\n", margin, labels[row], tick, strings.TrimRight(strings.ReplaceAll(string(letters), string(blankBraille), " "), " "))
	}
	start, end := strconv.FormatInt(first, 10), fmt.Sprintf("step %d", last)
	if strings.HasPrefix(curve.Name, store.SystemPrefix) {
		end = fmt.Sprintf("%d s", last)
	}
	fmt.Fprintf(&text, "%*s └%s\n%*s  %s %*s\n", margin, "", string(axis), margin, "", start, max(0, columns-len(start)-1), end)
	return text.String()
}

// valueLabels names the values at the top, the middle and the bottom, by row.
func valueLabels(bounds store.Bounds) (labels map[int]string, widest int) {
	labels = map[int]string{chartRows / 2: figure(bounds.Lowest)}
	if bounds.Lowest != bounds.Highest {
		const middle = (chartRows/2 + 0.5) / chartRows
		digits := 4
		for digits < 17 && figureWith(bounds.Lowest, digits-1) == figureWith(bounds.Highest, digits-1) {
			digits++
		}
		labels = map[int]string{
			0:             figureWith(bounds.Highest, digits),
			chartRows / 2: figureWith(bounds.Highest*(1-middle)+bounds.Lowest*middle, digits),
			chartRows - 1: figureWith(bounds.Lowest, digits),
		}
	}
	for _, label := range labels {
		widest = max(widest, len(label))
	}
	return labels, widest
}

// scaled places a value that lies between from and to among a number of dots.
func scaled(value, from, to float64, dots int) int {
	// Halves cannot overflow when subtracted.
	if span := to/2 - from/2; span != 0 {
		return int(math.Round((value/2 - from/2) / span * float64(dots-1)))
	}
	return dots / 2
}

func drawLine(cells [][]rune, fromX, fromY, toX, toY int) {
	bits := [dotsDown][dotsAcross]rune{{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}}
	length := max(toX-fromX, toY-fromY, fromY-toY, 1)
	for i := range length + 1 {
		along := func(from, to int) int { return from + int(math.Round(float64((to-from)*i)/float64(length))) }
		x, y := along(fromX, toX), along(fromY, toY)
		cells[y/dotsDown][x/dotsAcross] |= bits[y%dotsDown][x%dotsAcross]
	}
}
