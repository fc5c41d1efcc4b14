package printed

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"handcar/store"
)

// padded makes lines as wide as the widest, as Rich does.
func padded(lines ...string) (block string) {
	widest := 0
	for _, line := range lines {
		widest = max(widest, len(rowOf([]byte(line))))
	}
	for _, line := range lines {
		block += line + strings.Repeat(" ", widest-len(rowOf([]byte(line)))) + "\r\n"
	}
	return block
}

func TestANumberThatMayGoOnInTheCellBelowIsInDoubt(t *testing.T) {
	const value = "-2.75e-10"
	for cut := 1; cut < len(value); cut++ {
		head, tail := value[:cut], fmt.Sprintf("%-*s", len("loss=")+cut, value[cut:])
		if len(value[cut:]) > len("loss=")+cut {
			continue
		}
		for _, output := range []string{
			padded("│ 模型 │ loss="+head+" │ took │", "│      │ "+tail+" │ 3 s  │"),
			padded("Epoch 10 ━━━ loss="+head+" 0:00:01 ", "             "+tail),
			padded("INFO loss="+head+" a.py:3 ", "     "+tail),
		} {
			for _, pick := range []string{"loss", `loss=loss=(\S+)`} {
				found, picker := scan(pick, "loss=1\n", output)
				assert.Equal(t, picked{"loss": "1"}, found, output)
				assert.Contains(t, picker.Findings()[0].Doubt, "cut off", output)
			}
		}
	}
	found, picker := scan(`loss=loss\W+([\d.]+)`, padded("│ loss │ 2.34560 │", "│      │ 02e-05  │"))
	assert.Empty(t, found)
	assert.Contains(t, picker.Findings()[0].Doubt, "cut off")
}

func TestWhatWasWrappedInACellIsReadAsOne(t *testing.T) {
	for output, want := range map[string]string{
		padded("│ a │ acc: 1 loss:  │ took 12 │", "│   │ 0.25          │ seconds │"): "0.25",
		padded("Epoch 3 acc: 1 loss:   took 12 ", "        0.25           seconds"):  "0.25",
		padded("INFO step 7 loss: a.py:52 ", "     0.25 lr: 1"):                      "7:0.25",
		padded("Epoch 3 a: 1 loss: ", "        0.25 acc:", "        0.75"):           "0.25",
		padded("9  loss:  0.5 ", "10 acc:   0.4"):                                    "0.5",
		padded("│ a=1,b=2,lo │", "│ ss=0.25    │"):                                   "0.25",
		padded("│ a=1,val_ │", "│ loss=9   │"):                                       "",
		padded("INFO loss: 1 and then val ", "     loss: 9"):                         "1",
		"loss: 1\n" + strings.Repeat("a", columns-7) + " val \nloss: 9\n":            "1",
		padded("│ 1 │ loss=0.5 │", "│ 2 │ loss=0.4 │", "│   │ loss=0.3 │"):           "0.5 0.4 0.3",
		padded("  1 loss:  0.5 ", "  2 loss:  0.4"):                                  "0.5 0.4",
		padded("[12:00] loss=0.5 a.py:3 ", "        loss=0.4 a.py:3"):                "0.5 0.4",
	} {
		found, picker := scan("loss", output)
		assert.Equal(t, want, found["loss"], output)
		assert.Empty(t, picker.Findings()[0].Doubt, output)
	}
}

func TestTheNextRowOfATableDoesNotGoOnFromTheLast(t *testing.T) {
	for pick, output := range map[string]string{
		`loss=loss\W+(\S+)`:     padded("│ loss │ 0.5 │", "│ acc  │ 0.9 │", "│ loss │ 0.4 │"),
		`loss=│ +\d+ │ (\S+)`:   padded("│  9 │ 0.5 │", "│ 10 │ 0.4 │", "│ 11 │     "),
		`loss=^ *\d+/20 +(\S+)`: padded("10/20   0.5   1.5 ", "11/20   0.4   1.4", "12"),
	} {
		found, picker := scan(pick, output)
		assert.Equal(t, picked{"loss": "0.5 0.4"}, found, output)
		assert.Empty(t, picker.Findings()[0].Doubt, output)
	}
}

func TestWhatIsPrintedRightAfterACutBarDoesNotEndItsValue(t *testing.T) {
	const bar = "\r99%|#| [00:09<00:00, loss=2."
	for _, next := range []string{"`Trainer.fit` stopped", "2027-01-02 [INFO] done", " saved"} {
		found, picker := scan("loss", bar, bar+next+"\r\n")
		assert.Empty(t, found, next)
		assert.Contains(t, picker.Findings()[0].Doubt, "cut off", next)
	}
}

func TestNoLayoutGivesAValueThatWasNotPrinted(t *testing.T) {
	piece := rapid.SampledFrom([]string{" ", "  ", "│", "loss", "lo", "ss", ":", "=", "7", "val", "_", "模", "\u0301", "a.py:", "\xff"})
	rapid.Check(t, func(t *rapid.T) {
		var lines []string
		for _, pieces := range rapid.SliceOfN(rapid.SliceOfN(piece, 0, 8), 2, 5).Draw(t, "lines") {
			lines = append(lines, strings.Join(pieces, "")+" ")
		}
		found, _ := scan("loss", padded(lines...))
		for value := range strings.FieldsSeq(found["loss"]) {
			assert.Contains(t, strings.Join(lines, ""), value)
		}
	})
}

type pointChannel chan store.Point

func (c pointChannel) Add(_, _ string, point store.Point) { c <- point }
func (pointChannel) Drop(string)                          {}

func TestAPaddedLineDoesNotWaitForTheNext(t *testing.T) {
	points := make(pointChannel, 1)
	fmt.Fprint(New([]string{"loss"}, points).Scanner(0, width), "INFO loss=0.25    \n")
	select {
	case point := <-points:
		assert.EqualValues(t, 0.25, point.Value)
	case <-time.After(time.Minute):
		t.Fatal("the value was never picked")
	}
}
