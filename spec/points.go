package spec

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// Point is a place in a sweep's search space: for each parameter, a fraction of the way through its values.
// A search chooses points. It needs to know no distribution, and a point holds no value that might be a credential.
type Point []float64

// count is the number of values that a grid would try, or 0 for a range that it cannot cover.
func (p Parameter) count() int {
	switch {
	case p.Min == nil || p.Log || p.Beta != nil:
		return len(p.Choices)
	case p.Step > 0:
		return int(min(math.Round(*p.Max/p.Step)-math.Round(*p.Min/p.Step), maxEnd)) + 1
	case p.Integer:
		return int(*p.Max-*p.Min) + 1
	}
	return 0
}

func (p Parameter) at(i int) string {
	switch {
	case p.Step > 0:
		return p.rounded((math.Round(*p.Min/p.Step) + float64(i)) * p.Step)
	case p.Integer:
		return strconv.Itoa(int(*p.Min) + i)
	}
	return p.Choices[i]
}

// rounded writes the nearest multiple of Step, without the error of the multiplication.
func (p Parameter) rounded(value float64) string {
	value = math.Round(value/p.Step) * p.Step
	if p.Step == math.Trunc(p.Step) && math.Abs(value) <= maxEnd {
		return strconv.Itoa(int(value))
	}
	return strconv.FormatFloat(value, 'g', 12, 64)
}

// Index says which of a parameter's countable values lies at the fraction.
func (p Parameter) Index(fraction float64) int {
	for i, weight := range p.Weights {
		if fraction -= weight; fraction < 0 || i == len(p.Weights)-1 {
			return i
		}
	}
	return min(int(fraction*float64(p.count())), p.count()-1)
}

// Fraction is the reverse of Index.
func (p Parameter) Fraction(index int) (fraction float64) {
	if p.Weights == nil {
		return (float64(index) + 0.5) / float64(p.count())
	}
	for _, weight := range p.Weights[:index] {
		fraction += weight
	}
	return fraction + p.Weights[index]/2
}

// quantile is the value at a fraction of the way through the parameter's space, from 0 to 1.
func (p Parameter) quantile(fraction float64) string {
	if p.count() > 0 {
		return p.at(p.Index(fraction))
	}
	if p.Normal != nil {
		const tail = 1e-9 // the ends themselves are infinite
		value := p.Normal.Mean + float64(p.Normal.Deviation*math.Sqrt2*math.Erfinv(2*min(max(fraction, tail), 1-tail)-1))
		if p.Log {
			value = math.Exp(value)
		}
		if p.Step > 0 {
			return p.rounded(value)
		}
		return strconv.FormatFloat(value, 'g', 8, 64)
	}
	if p.Beta != nil {
		fraction = p.Beta.quantile(fraction)
	}
	low, high := *p.Min, *p.Max
	if p.Integer {
		high++ // since the value is rounded down
	}
	// The conversions stop the compiler from fusing operations, which would vary by processor.
	value := low + float64(fraction*(high-low))
	if p.Log {
		value = math.Exp(math.Log(low) + float64(fraction*(math.Log(high)-math.Log(low))))
	}
	if p.Step > 0 {
		return p.rounded(value)
	}
	if p.Integer {
		return strconv.Itoa(int(min(max(value, low), *p.Max)))
	}
	// Short enough to read and type, with more digits for a narrow range such as 0.999..0.9999.
	digits := 5 + int(math.Log10(max(1, math.Abs(high)/(high-low), math.Abs(low)/(high-low))))
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64) // it reads what it wrote
	return strconv.FormatFloat(min(max(value, low), high), 'g', -1, 64)
}

// quantile inverts the distribution function by bisection.
func (b Beta) quantile(fraction float64) float64 {
	low, high := 0.0, 1.0
	for range 50 {
		if middle := (low + high) / 2; b.below(middle) < fraction {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}

// below is the share of the distribution below x, by its hypergeometric series, which converges quickly left of the mean.
func (b Beta) below(x float64) float64 {
	if x > (b.A+1)/(b.A+b.B+2) {
		return 1 - Beta{b.B, b.A}.series(1-x)
	}
	return b.series(x)
}

func (b Beta) series(x float64) (sum float64) {
	for n, term := 0.0, 1.0; term > 1e-12*sum; n++ {
		sum, term = sum+term, term*x*(b.A+b.B+n)/(b.A+1+n)
	}
	logGamma := func(x float64) float64 { value, _ := math.Lgamma(x); return value }
	return sum * math.Exp(b.A*math.Log(x)+b.B*math.Log1p(-x)+logGamma(b.A+b.B)-logGamma(b.A+1)-logGamma(b.B))
}

// Combinations counts the different settings that there could be, up to one more than MaxTrials.
func (s *Sweep) Combinations() int {
	product := 1
	for _, p := range s.Searched() {
		count := p.count()
		if p.Integer {
			count = int(*p.Max-*p.Min) + 1
		} else if count == 0 {
			count = MaxTrials + 1
		}
		product = min(product*min(count, MaxTrials+1), MaxTrials+1)
	}
	return product
}

// Values returns each parameter's value at a trial's point.
func (s *Sweep) Values(point Point) []string {
	values := make([]string, len(point))
	for i, fraction := range point {
		values[i] = s.Parameters[i].quantile(fraction)
	}
	return values
}

// SettingKey is equal for points that give the same setting. It tells choices apart even where they are withheld.
func (s *Sweep) SettingKey(point Point) string {
	var words []string
	for i, p := range s.Searched() {
		if p.Choices != nil {
			words = append(words, strconv.Itoa(p.Index(point[i])))
		} else {
			words = append(words, p.quantile(point[i]))
		}
	}
	return strings.Join(words, " ")
}

// Repeated returns the point of one of a setting's trials, given that of the setting or of another of them.
func (s *Sweep) Repeated(setting Point, repeat int) Point {
	if s.Repeat == "" {
		return setting
	}
	last := len(s.Parameters) - 1
	return append(slices.Clone(setting[:last]), s.Parameters[last].Fraction(repeat))
}

// Points returns those of the first trials, as the grid or the seed has them.
func (s *Sweep) Points(trials int) (points []Point) {
	draw := s.Draws()
	var setting Point
	for number := 1; number <= trials; number++ {
		index, repeat := s.Place(number)
		if repeat == 0 && s.Algorithm == Grid {
			setting = s.onGrid(index)
		} else if repeat == 0 {
			setting = draw()
		}
		points = append(points, s.Repeated(setting, repeat))
	}
	return points
}

func (s *Sweep) onGrid(index int) Point {
	point := make(Point, len(s.Searched()))
	for i, p := range slices.Backward(s.Searched()) {
		point[i], index = p.Fraction(index%p.count()), index/p.count()
	}
	return point
}

// Draws returns a source of random settings, which the seed decides. It repeats a setting, its own or one of
// those taken, only when it can find no new one.
func (s *Sweep) Draws(taken ...Point) func() Point {
	// Unlike Rand's methods, a PCG's own output is fixed for good.
	source, seen := rand.NewPCG(uint64(valueOf(s.Seed)), 0), map[string]bool{}
	for _, point := range taken {
		seen[s.SettingKey(point)] = true
	}
	combinations, spare := s.Combinations(), 200*MaxTrials
	return func() Point {
		for ; ; spare-- {
			point := make(Point, len(s.Searched()))
			for i := range point {
				point[i] = float64(source.Uint64()>>11) / (1 << 53)
			}
			if key := s.SettingKey(point); !seen[key] || len(seen) >= combinations || spare <= 0 {
				seen[key] = true
				return point
			}
		}
	}
}
