package metrics

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/spec"
	"handcar/store"
)

// newCollector is that of a job with nothing stored, which needs no database.
func newCollector(t require.TestingT, picks ...string) *Collector {
	c, err := Continue(store.Reader{}, store.Job{}, picks)
	require.NoError(t, err)
	return c
}

// taken words each metric's new points as "step:value step:value".
func taken(c *Collector) map[string]string {
	histories, _, _ := c.Take()
	words := map[string]string{}
	for _, history := range histories {
		for _, point := range history.Points {
			words[history.Name] = strings.TrimSpace(fmt.Sprintf("%s %d:%s", words[history.Name], point.Step, point.Value))
		}
	}
	return words
}

func readWhole(t *testing.T, text string) *Collector {
	c, path := newCollector(t), filepath.Join(t.TempDir(), "metrics.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	c.Follow(path).Finish()
	return c
}

func TestLinesGiveTheirNumbers(t *testing.T) {
	for text, want := range map[string]map[string]string{
		`{"step": 3, "loss": 0.41}`:                                     {"loss": "3:0.41"},
		"\ufeff{\"loss\":1}\r\n\r\n { \"loss\" : 2E0 } \r\n":            {"loss": "1:1 2:2"},
		`{"a": NaN, "b": -Infinity, "c": 1e999, "note": "NaN again"}`:   {"a": "1:NaN", "b": "1:-Infinity", "c": "1:Infinity"},
		`{"eval": {"loss": "0.5"}, "ok": true, "list": [1], "x": null}`: {"eval/loss": "1:0.5"},
		`{"d\u00e9but": 1, "精度": 2, "system/cpus": 3}`:                  {"début": "1:1", "精度": "1:2", "job/system/cpus": "1:3"},
		"{\"step\": 9, \"a\": 1}\n{\"a\": 2}\n{\"step\": 0, \"a\": 3}":  {"a": "9:1 10:2 0:3"},
	} {
		c := readWhole(t, text)
		assert.Equal(t, want, taken(c), text)
		assert.Empty(t, c.Complaints(), text)
	}
}

func TestBadLinesAreCountedAndTheRestKept(t *testing.T) {
	long := `{"a": 7, "pad": "` + strings.Repeat("x", 3*maxLineLength) + `"}`
	large := `{"a": 2, "pad": "` + strings.Repeat("x", maxLineLength/2) + `"}`
	c := readWhole(t, strings.Join([]string{`{"a": 1}`, `{'a': 7}`, `[7]`, `{"a": 7}{"a": 7}`, `{"a": "x"}`, long, large, "\xff\x00", `{"": 7}`, `{"a": 3}`, `{"a": 7`}, "\n"))
	assert.Equal(t, map[string]string{"a": "1:1 2:2 3:3"}, taken(c))
	assert.Equal(t, []string{"8 lines of metrics could not be read; the first: line 2 of metrics.jsonl is not one JSON object"}, c.Complaints())
}

func TestAMetricThatIsPrintedAndReportedKeepsOnlyWhatWasReported(t *testing.T) {
	c, path := newCollector(t, "loss", "acc"), filepath.Join(t.TempDir(), "metrics.jsonl")
	output := c.Scanner(0)
	fmt.Fprintln(output, "loss=0.4 acc=0.7")
	require.NoError(t, os.WriteFile(path, []byte(`{"step": 10, "loss": 0.4125}`), 0o600))
	c.Follow(path).Finish()
	fmt.Fprintln(output, "loss=0.4 acc=0.8")
	assert.Equal(t, map[string]string{"loss": "10:0.4125", "acc": "1:0.7 2:0.8"}, taken(c))
	assert.Empty(t, c.Complaints())
}

func TestNamesPastTheLimitAreRefused(t *testing.T) {
	var text strings.Builder
	for i := range maxNames + 5 {
		fmt.Fprintf(&text, "{\"m%d\": 1}\n", i)
	}
	c := readWhole(t, text.String())
	assert.Len(t, taken(c), maxNames)
	assert.Contains(t, c.Complaints()[0], "5 lines")
}

func TestTheEndIsEstimatedUnlessTheJobGivesIt(t *testing.T) {
	c, start := newCollector(t), store.Now()
	report := func(seconds time.Duration, name string, value float64) store.Time {
		c.addAll([]reading{{[]byte(name), value}}, start.Add(seconds*time.Second))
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
	path := filepath.Join(t.TempDir(), "metrics.jsonl")
	rapid.Check(t, func(t *rapid.T) {
		var text []byte
		count := rapid.IntRange(1, 4000).Draw(t, "lines")
		for i := range count {
			text = fmt.Appendf(text, "{\"step\": %d, \"loss\": %[1]d.5}\n", i)
		}
		file, err := os.Create(path)
		require.NoError(t, err)
		defer file.Close()
		var saved store.Job
		var points []store.Point
		c := newCollector(t)
		reader := c.Follow(path)
		save := func() {
			if histories, report, fresh := c.Take(); fresh {
				points, saved.Read = append(points, histories[0].Points...), report.Read
			}
		}
		for _, size := range rapid.SliceOfN(rapid.IntRange(0, len(text)), 0, 6).Draw(t, "writes") {
			written, err := file.Write(text[:min(size, len(text))])
			require.NoError(t, err)
			text = text[written:]
			if reader.Read(); rapid.Bool().Draw(t, "survives") {
				save()
				continue
			}
			c, err = Continue(store.Reader{}, saved, nil)
			require.NoError(t, err)
			reader = c.Follow(path)
		}
		_, err = file.Write(text)
		require.NoError(t, err)
		reader.Finish()
		save()
		require.Len(t, points, count)
		for i, point := range points {
			if point.Step != int64(i) || point.Value != store.Value(i)+0.5 {
				t.Fatalf("point %d is %v", i, point)
			}
		}
		require.Empty(t, c.Complaints())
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
			c, path := newCollector(t), filepath.Join(t.TempDir(), "metrics.jsonl")
			reader := c.Follow(path)
			for _, version := range test.versions {
				if renamed {
					require.NoError(t, os.RemoveAll(path))
					reader.Read()
				}
				require.NoError(t, os.WriteFile(path, []byte(version), 0o600))
				reader.Read()
			}
			reader.Finish()
			assert.Equal(t, test.want, taken(c)["a"], name)
			assert.Zero(t, c.bad, name)
		}
	}
}

func scanned(t require.TestingT, output string, picks ...string) *Collector {
	c := newCollector(t, picks...)
	scanner := c.Scanner(0)
	_, _ = scanner.Write([]byte(output))
	scanner.Flush()
	return c
}

func TestAMetricIsPickedByItsWholeName(t *testing.T) {
	for output, want := range map[string]string{
		"loss=0.41":                               "1:0.41",
		"loss: 4.1e-1.\nloss = -.5, acc=1\n":      "1:0.41 2:-0.5",
		"loss=1.e-3 loss=9":                       "1:0.001",
		"{'loss': '2.5', 'global_step': 40}":      "40:2.5",
		"Step 7/100 | loss=tensor(0.25, grad)":    "7:0.25",
		"val_loss=9 train/loss=9 loss_a=9 loss=1": "1:1",
		"step 1,002,000/2,000,000, loss=1":        "1002000:1",
		"step=7,100.5,loss=1":                     "7:1",
		"0.5 s/step 12ms loss: 1,234.5":           "1:1234.5",
		"loss=nan\nloss=-inf\nloss=info\n":        "1:NaN 2:-Infinity",
		"\x1b[1mloss\x1b[0m=\x1b[32m3\x1b[0m":     "1:3",
		"\rloss=2\rloss=2\rloss=1\rloss=1\n":      "1:2 2:1",
		"loss=2\r\nloss=2\r\n":                    "1:2 2:2",
		"loss=0,41\nlosses=3\nthe loss is 3":      "",
	} {
		assert.Equal(t, want, taken(scanned(t, output, "loss"))["loss"], output)
	}
}

func TestAPatternPicksItsGroupAndSilenceIsReported(t *testing.T) {
	c := scanned(t, "val loss 0.5, next\nval loss n/a\niter 8: val loss (0.25).\n", `val=val loss (\S+)`, "acc")
	assert.Equal(t, map[string]string{"val": "1:0.5 8:0.25"}, taken(c))
	assert.Equal(t, []string{
		"1 line of metrics could not be read; the first: what the output gave for val is not a number",
		`the metric "acc" never matched the job's output`,
	}, c.Complaints())
}

func TestOnlyTheLowestRankThatPrintsAMetricCounts(t *testing.T) {
	c := newCollector(t, "loss", "acc")
	fmt.Fprint(c.Scanner(0), "loss=1\n")
	fmt.Fprint(c.Scanner(1), "loss=2 acc=3\n")
	assert.Equal(t, map[string]string{"loss": "1:1", "acc": "1:3"}, taken(c))
}

func TestTheLowestRankReplacesWhatAQuickerOnePrinted(t *testing.T) {
	c := newCollector(t, "loss")
	fmt.Fprint(c.Scanner(1), "loss=2\n")
	c.Take()
	fmt.Fprint(c.Scanner(0), "loss=1\n")
	histories, _, _ := c.Take()
	require.Len(t, histories, 1)
	assert.True(t, histories[0].Replaces)
	assert.EqualValues(t, 1, histories[0].Points[0].Step)
}

func TestStatusPostsAreAnsweredAsKubeflowDoes(t *testing.T) {
	c, id := newCollector(t), spec.ID{Namespace: "lab", Name: "job"}
	post := func(path, token, fields string) int {
		request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(`{"trainerStatus": {`+fields+`}}`))
		request.Header.Set("Authorization", "Bearer "+token)
		answer := httptest.NewRecorder()
		c.StatusHandler(id, "right").ServeHTTP(answer, request)
		return answer.Code
	}
	const at = `"lastUpdatedTime": "2026-03-01T10:00:00.123456+00:00"`
	metrics := func(pairs ...string) string {
		for i, pair := range pairs {
			name, value, _ := strings.Cut(pair, "=")
			pairs[i] = fmt.Sprintf(`{"name": %q, "value": %q}`, name, value)
		}
		return at + `, "metrics": [` + strings.Join(pairs, ",") + "]"
	}
	path := StatusPath(id)
	assert.Equal(t, 403, post(path, "wrong", metrics("loss=9")))
	assert.Equal(t, 404, post(StatusPath(spec.ID{Namespace: "default", Name: "job"}), "right", metrics("loss=9")))
	assert.Equal(t, 413, post(path, "right", metrics("loss="+strings.Repeat("9", maxPost))))
	for _, fields := range []string{`"progressPercentage": 5`, at + `, "progressPercentage": 101`, at + `, "estimatedRemainingSeconds": -1`, `{`} {
		assert.Equal(t, 422, post(path, "right", fields), fields)
	}
	assert.Empty(t, taken(c))

	assert.Equal(t, 200, post(path, "right", metrics("loss=0.5", "phase=warm-up")+`, "progressPercentage": 33.3, "estimatedRemainingSeconds": 60`))
	assert.Equal(t, 200, post(path, "right", metrics("loss=0.5")))
	assert.Equal(t, map[string]string{"loss": "1:0.5 2:0.5"}, taken(c))
	assert.Equal(t, 33, *c.report.Progress)
	assert.Greater(t, c.report.ExpectedEnd, store.Now())

	// The Transformers callback repeats what it has not logged anew.
	for _, fields := range []string{metrics("total_steps=9"), metrics("loss=2", "current_step=3"), metrics("loss=2", "current_step=6"), metrics("loss=1")} {
		assert.Equal(t, 200, post(path, "right", fields))
	}
	assert.Equal(t, "3:2 4:1", taken(c)["loss"])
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

func FuzzOutputGivesTheSamePointsWhereverItIsCut(f *testing.F) {
	f.Add("step 1 loss=0.5\nval 3\rloss: nan\x1b[0m\n", uint8(9))
	f.Add("loss=1,234 iter=99999999999999999999", uint8(6))
	f.Fuzz(func(t *testing.T, output string, place uint8) {
		cut := min(int(place), len(output))
		if strings.HasSuffix(output[:cut], "\r") {
			cut-- // half of a CRLF passes for a progress bar
		}
		if strings.HasSuffix(output[:cut], "\r") {
			cut = 0
		}
		c := newCollector(t, "loss", `val=val (\S+)`)
		scanner := c.Scanner(0)
		fmt.Fprint(scanner, output[:cut])
		fmt.Fprint(scanner, output[cut:])
		scanner.Flush()
		require.Equal(t, taken(scanned(t, output, "loss", `val=val (\S+)`)), taken(c))
	})
}
