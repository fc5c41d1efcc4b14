package metrics

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/store"
)

func readWhole(t *testing.T, text string) (curves map[string]string, notices []string) {
	j := newJob(t)
	j.write("metrics.jsonl", []byte(text))
	return j.finish(j.collector())
}

func TestLinesGiveTheirNumbers(t *testing.T) {
	for text, want := range map[string]map[string]string{
		"{\"start_run\": \"a\"}\n{\"x\": 1}\n{\"start_run\": \"b\"}\n{\"x\": 2}": {"a/x": "1:1", "b/x": "1:2"},
		`{"step": 3, "loss": 0.41}`:                                     {"loss": "3:0.41"},
		"\ufeff{\"loss\":1}\r\n\r\n { \"loss\" : 2E0 } \r\n":            {"loss": "1:1 2:2"},
		`{"a": NaN, "b": -Infinity, "c": 1e999, "note": "NaN again"}`:   {"a": "1:NaN", "b": "1:-Infinity", "c": "1:Infinity"},
		`{"eval": {"loss": "0.5"}, "ok": true, "list": [1], "x": null}`: {"eval/loss": "1:0.5"},
		`{"d\u00e9but": 1, "精度": 2, "system/cpus": 3}`:                  {"début": "1:1", "精度": "1:2", "job/system/cpus": "1:3"},
		"{\"step\": 9, \"a\": 1}\n{\"a\": 2}\n{\"step\": 0, \"a\": 3}":  {"a": "9:1 10:2 0:3"},
	} {
		curves, notices := readWhole(t, text)
		assert.Equal(t, want, curves, text)
		assert.Empty(t, notices, text)
	}
}

func TestBadLinesAreCountedAndTheRestKept(t *testing.T) {
	long := `{"a": 7, "pad": "` + strings.Repeat("x", 3*maxLineLength) + `"}`
	large := `{"a": 2, "pad": "` + strings.Repeat("x", maxLineLength/2) + `"}`
	curves, notices := readWhole(t, strings.Join([]string{`{"a": 1}`, `{'a': 7}`, `[7]`, `{"a": 7}{"a": 7}`, `{"a": "x"}`, long, large, "\xff\x00", `{"": 7}`, `{"a": 3}`, `{"a": 7`}, "\n"))
	assert.Equal(t, map[string]string{"a": "1:1 2:2 3:3"}, curves)
	assert.Equal(t, []string{
		"7 lines of metrics could not be read; the first: line 2 of metrics.jsonl is not one JSON object",
		"1 value was left out: a job may have up to 1000 metrics, with names of 1 to 200 bytes",
	}, notices)
}

func TestNamesPastTheLimitAreRefused(t *testing.T) {
	var text strings.Builder
	for i := range maxNames + 5 {
		fmt.Fprintf(&text, "{\"m%d\": 1}\n", i)
	}
	curves, notices := readWhole(t, text.String())
	assert.Len(t, curves, maxNames)
	assert.Contains(t, notices[0], "5 values")
}

func TestTheEndIsEstimatedUnlessTheJobGivesIt(t *testing.T) {
	c, start := newJob(t).collector(), store.Now()
	report := func(seconds time.Duration, name string, value float64) store.Time {
		c.addReadings("", []reading{{[]byte(name), value}}, start.Add(seconds*time.Second))
		return c.report.ExpectedEnd
	}
	assert.Zero(t, report(0, "progress", 20))
	assert.Equal(t, start.Add(80*time.Second), report(10, "progress", 30))
	assert.Equal(t, start.Add(15*time.Second), report(10, "remaining_seconds", 5))
	assert.Equal(t, start.Add(15*time.Second), report(11, "progress", 31.5))
	assert.Equal(t, 31, *c.report.Progress)
	assert.Greater(t, report(12, "remaining_seconds", math.Inf(1)), start)
}

func TestEachLineIsReadOnceHoweverWritesAndCrashesFall(t *testing.T) {
	j := newJob(t)
	rapid.Check(t, func(t *rapid.T) {
		j.replace()
		var text []byte
		var want []string
		for i := range rapid.IntRange(1, 3000).Draw(t, "lines") {
			text, want = fmt.Appendf(text, "{\"step\": %d, \"loss\": %[1]d.5}\n", i), append(want, fmt.Sprintf("%d:%[1]d.5", i))
		}
		c := j.collector()
		for _, size := range slices.Sorted(slices.Values(rapid.SliceOfN(rapid.IntRange(0, len(text)), 0, 6).Draw(t, "writes"))) {
			j.write("metrics.jsonl", text[:size])
			_, err := c.readLines(false)
			require.NoError(t, err)
			if rapid.Bool().Draw(t, "survives") {
				require.NoError(t, c.save(false))
			} else {
				c = j.collector()
			}
		}
		j.write("metrics.jsonl", text)
		curves, notices := j.finish(c)
		require.Equal(t, strings.Join(want, " "), curves["loss"])
		require.Empty(t, notices)
	})
}

func TestAFileWrittenAnewKeepsItsLastValue(t *testing.T) {
	const one, two, three = "{\"a\": 1}\n", "{\"a\": 2}\n", "{\"a\": 3}\n"
	for name, test := range map[string]struct {
		versions []string
		want     string
	}{
		"of the same length":       {[]string{one, two, three}, "1:1 2:2 3:3"},
		"longer":                   {[]string{one, "{\"a\": 2.125}\n"}, "1:1 2:2.125"},
		"shorter":                  {[]string{"{\"a\": 2.125}\n", one}, "1:2.125 2:1"},
		"shorter, while it runs":   {[]string{one + one, two, two, three}, "1:1 2:1 3:2 4:3"},
		"with its whole history":   {[]string{one, one + two, "", one, one + two + three}, "1:1 2:2 3:3"},
		"with no ending each time": {[]string{`{"a": 1}`, `{"a": 2}`}, "1:2"},
	} {
		for _, renamed := range []bool{false, true} {
			j := newJob(t)
			c, path := j.collector(), j.path("metrics.jsonl")
			for _, version := range test.versions {
				if renamed {
					require.NoError(t, os.RemoveAll(path))
					j.saved(c)
				}
				j.write("metrics.jsonl", []byte(version))
				j.saved(c)
			}
			curves, _ := j.finish(c)
			assert.Equal(t, test.want, curves["a"], name)
			assert.Zero(t, c.badLines, name)
		}
	}
}

func FuzzTheQuickParserAgreesWithTheFullOne(f *testing.F) {
	for _, seed := range []string{`{"step": 3, "loss": 0.41}`, `{"a":-1e-5,"a":2}`, `{"a": NaN}`, `{"a\"": 1}`, `{"a": 1,}`, `{}`, `{"a": {"b": 1e999}}`} {
		f.Add([]byte(seed))
	}
	lastValues := func(readings []reading) map[string]float64 {
		values := map[string]float64{}
		for _, r := range readings {
			values[string(r.name)] = r.value
		}
		return values
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		full, err := parseAny(nil, line)
		require.Equal(t, err == nil, len(full) > 0)
		if quick, ok := parsePlain(nil, line); ok && err == nil {
			require.Equal(t, lastValues(full), lastValues(quick))
		}
	})
}
