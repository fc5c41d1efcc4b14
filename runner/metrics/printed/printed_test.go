package printed

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/metrics/source"
	"handcar/store"
)

// picked words each series as "value step:value".
type picked map[string]string

func (p picked) Add(run, name string, point store.Point) {
	word := point.Value.String()
	if point.Step != source.NoStep {
		word = fmt.Sprint(point.Step, ":", word)
	}
	name = strings.TrimPrefix(run+"/"+name, "/")
	p[name] = strings.TrimSpace(p[name] + " " + word)
}

func (p picked) Drop(name string) { delete(p, name) }

const columns = 70

func width() int { return columns }

func scan(pick string, parts ...string) (picked, *Picker) {
	found := picked{}
	picker := New([]string{pick}, found)
	scanner := picker.Scanner(0, width)
	for _, part := range parts {
		fmt.Fprint(scanner, part)
	}
	scanner.Flush()
	return found, picker
}

func TestAMetricIsPickedByItsWholeName(t *testing.T) {
	for output, want := range map[string]string{
		"loss=0.41": "0.41",
		"loss: 4.1e-1.\nloss = -.5, acc=1\nloss=1.e-3":        "0.41 -0.5 0.001",
		"{'loss': '2.5', 'global_step': 40}":                  "40:2.5",
		"Step 7/100 | loss=tensor(0.25, grad)":                "7:0.25",
		"loss=tensor([0.25]) loss=0.25":                       "0.25",
		"val_loss=9 train/loss=9 loss_a=9 loss=1":             "1",
		"step 1,002,000/2,000,000, loss=1":                    "1002000:1",
		"step=7,100.5,loss=1":                                 "7:1",
		"0.5 s/step 12ms loss: 1,234.5":                       "1234.5",
		"Step: 10... loss: 3.1... Val loss: 3.0":              "10:3.1",
		"loss=nan\nloss=-inf\nloss=info\n":                    "NaN -Infinity",
		"\x1b[1mloss\x1b[0m=\x1b[32m3\x1b[0m":                 "3",
		"loss=2\r\nloss=2\r\n":                                "2 2",
		"loss: 85% (17/20)\nloss: 90 %":                       "85 90",
		"loss: 0.5 (50%)\nloss: 1 (12s)":                      "0.5 1",
		"loss: 0.3 ± 0.1\nloss: 0.2 B: 4":                     "0.3 0.2",
		"losses=3\nthe loss is 3\nloss:\nsee above":           "",
		"INFO loss=1\nINFO val loss=9\nacc: nan loss=2":       "1 2",
		"1 | aux loss: 9 | loss: 0.8\nval loss: 9\n":          "0.8",
		"val loss: 9\n[test] 4 loss: 9\nloss: 1\nbest loss=9": "1",
		"1 | val acc: 9 | loss: 0.8\nloss: 0.7":               "0.8 0.7",
		"val loss: 2\n1 | test acc 9 | val loss: 1":           "2 1",
		"[E1] loss=−2\n[INFO] loss=1\n(ema) loss=9":           "-2 1",
		"Test set: Average loss: 0.5\n":                       "0.5",
	} {
		found, picker := scan("loss", output)
		assert.Equal(t, want, found["loss"], output)
		assert.Empty(t, picker.Findings()[0].Doubt, output)
	}
}

func TestABarGivesEachValueOnce(t *testing.T) {
	for output, want := range map[string]string{
		"\rloss=2\rloss=2\rloss=1\rloss=1\n":                                    "2 1",
		"\r[00:01, loss=2]\n\rval 1/2\x1b[A\r[00:02, loss=2]\n\r2/2\x1b[A":      "2",
		"bar\n loss: nan\n\r\x1b[2K\x1b[1A\x1b[2Kbar\n loss: nan\nloss: nan":    "NaN NaN",
		"1/9 - loss: 3\b\b\b2/9 - loss: 3\b\b\b3/9 - loss: 2":                   "3 2",
		"\r 9%|#   | loss=2\r99%|####| loss=1":                                  "2 1",
		strings.Repeat("\r9%|##| [00:01]\r              \r{'loss': 2}\r\n", 2):  "2 2",
		strings.Repeat("\r9%|##| [00:01, loss=2]\r                      \r", 2): "2",
		"\rstep 1 loss=2\rstep 2 loss=2":                                        "1:2 2:2",
	} {
		found, _ := scan("loss", output)
		assert.Equal(t, want, found["loss"], output)
	}
}

func TestAWrappedValueIsFoundOnTheNextLine(t *testing.T) {
	const bar = "Epoch 1/3 ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━ 65.27it/s "
	for _, pick := range []string{"val_loss", `val_loss=val_loss: (\S+)`} {
		found, picker := scan(pick, bar+"val_loss: 1.8\n", bar+"train_loss: 0.2 val_loss: \n      0.23     \n",
			bar+"train_loss:\n      0.1 val_loss:\n      0.08 lr: 1\n", bar+"val_loss:\n0.05, lr: 1")
		assert.Equal(t, picked{"val_loss": "1.8 0.23 0.08 0.05"}, found, pick)
		assert.Empty(t, picker.Findings()[0].Doubt)
	}
}

func TestAValueThatWasCutOffIsInDoubtUntilAWholeOneComes(t *testing.T) {
	const whole = "\r 9%| | [00:01<00:09, loss=1.5]"
	for _, cut := range []string{
		"\r99%|#| [00:09<00:00, acc=0.9, loss=0.2", "\r99%|#| [00:09<00:00, acc=0.9, loss=2.5e-", "\r99%|#| [00:09<00:00, acc=0.9, lo",
		"\n━━ loss: 0.2…", "\n━━ los…\n   0.25", fmt.Sprintf("\r%*s", columns, "9 loss=0.2"),
		"\r99%|#| 9/10, loss=0.2", fmt.Sprintf("\r%*s", len(whole)-1, "9 loss=0.2"),
	} {
		for _, pick := range []string{"loss", `loss=loss[=:] ?([\d.]+)`} {
			found, picker := scan(pick, whole, cut)
			assert.Equal(t, "1.5", found["loss"], cut)
			assert.NotEmpty(t, picker.Findings()[0].Doubt, cut)
			_, picker = scan(pick, whole, cut, whole)
			assert.Empty(t, picker.Findings()[0].Doubt, cut)
		}
	}
}

func TestATokenThatOnlyBeginsWithANumberIsNotRead(t *testing.T) {
	for _, token := range strings.Split("950K|1.2M|1.2 M params|9839/10000 (98%)|3 / 4|0.2 + 0.5 = 0.7|0,41|1,23,456|1.2.3|12:30|2027-01-02|1_000|0x1F|5ms|3×10^-4|1e|0.3.pt|1.2 million|2.5 x 10^-3|1\u202f234|tensor([1, 2])|1 234.5|12 345 678|1 min 30 s|2 hours, 5 minutes", "|") {
		found, picker := scan("n", "n=7\nn="+token)
		assert.Equal(t, "7", found["n"], token)
		assert.Contains(t, picker.Findings()[0].Doubt, "is more than a number", token)
	}
	for output, want := range map[string]string{"n 1.2e-05": "", "n 950K": "", "n 1,234": "", "n 0.3s": "0.3", "n 9839/10000": "9839"} {
		found, _ := scan(`n=n ([\d.]+)`, output)
		assert.Equal(t, want, found["n"], output)
	}
}

var offered = regexp.MustCompile(`--metric '([^']*)'`)

// valuesOffered returns what each pattern in a message would pick.
func valuesOffered(t *testing.T, message, name, output string) (values []string) {
	for _, match := range offered.FindAllStringSubmatch(message, -1) {
		found, picker := scan(match[1], output)
		assert.Empty(t, picker.Findings()[0].Doubt, match[1])
		values = append(values, found[name])
	}
	return values
}

func TestANameThatFitsTwoSeriesGivesNothingButPatternsThatChoose(t *testing.T) {
	for _, output := range []string{
		"[40]\ttraining's m: 1\tvalid_1's m: 2",
		"train m: 1\nval m: 2",
		"[train] epoch 3 m=1\n[val] epoch 3 m=2",
		"Train Epoch: 3\tm: 1\nTest set: m: 2",
		"train acc: 0.5, m: 1\nval acc: 0.5, m: 2",
		"phase=train m=1\nphase=eval m=2",
		"{'train': {'m': 1}, 'val': {'m': 2}}",
		"A | m=1 | B | m=2",
		"Training: 9it [00:01, m=1]\nEvaluating: 9it [00:01, m=2]",
		"DEBUG [G] m=1\nDEBUG [D] m=2",
		"student: m=1\nteacher: m=2",
		"Test: [ 9/9]  m:   1.000 (  2.000)  n: 4 (5)",
		"m: 1% (avg 2%)",
		"m: 1 -> 2",
	} {
		found, picker := scan("m", output)
		assert.Empty(t, found, output)
		finding := picker.Findings()[0]
		assert.True(t, finding.Lasting, output)
		assert.Equal(t, []string{"1", "2"}, valuesOffered(t, finding.Doubt, "m", output), finding.Doubt)
	}
}

func TestAMissingMetricGetsPatternsThatWorkOrTheNamesSeen(t *testing.T) {
	const nanoGPT = "step 0: train loss 4.28, val loss 4.27\niter 0: loss 4.41, time 9.5ms\nacc=0.5 lr: 1e-3\n"
	_, picker := scan("loss", nanoGPT)
	hint, near := picker.Hint("loss", nil)
	assert.True(t, near)
	assert.ElementsMatch(t, []string{"0:4.28", "0:4.27", "0:4.41"}, valuesOffered(t, hint, "loss", nanoGPT), hint)

	_, picker = scan("accuracy", nanoGPT)
	hint, near = picker.Hint("accuracy", nil)
	assert.Equal(t, []any{"it does report acc", true}, []any{hint, near})
	hint, near = picker.Hint("f1", []string{"eval_f1"})
	assert.Equal(t, []any{"it does report eval_f1", true}, []any{hint, near})
	hint, near = picker.Hint("val_lr", []string{"f1"})
	assert.Equal(t, []any{"the names seen include acc, f1, loss, lr", false}, []any{hint, near})
}

func TestEachOfHydrasRunsIsASeries(t *testing.T) {
	const first, second = "[2027-01-02 10:00:00,1][HYDRA] \t#0 : loss=7\n", "[2027-01-02 10:00:01,1][HYDRA] \t#1 : loss=8\n"
	found, _ := scan("loss", first+"loss=2\nloss=1\n"+second+"loss=4\n")
	assert.Equal(t, picked{"0/loss": "2 1", "1/loss": "4"}, found)
	_, picker := scan("loss", first+second+"loss=2\nloss=4\n")
	assert.Contains(t, picker.Findings()[0].Doubt, "does not show which", "runs side by side")
}

func TestOnlyTheLowestRankThatPrintsAMetricCounts(t *testing.T) {
	found := picked{}
	picker := New([]string{"loss", "acc"}, found)
	fmt.Fprint(picker.Scanner(1, width), "loss=2 acc=3\n")
	fmt.Fprint(picker.Scanner(0, width), "loss=1\n")
	fmt.Fprint(picker.Scanner(1, width), "loss=2 acc=4\n")
	assert.Equal(t, picked{"loss": "1", "acc": "3 4"}, found)
}

func FuzzOutputGivesTheSamePointsWhereverItIsCut(f *testing.F) {
	f.Add("step 1 loss=0.5\r\nval 3\rloss: nan\x1b[0m\x1b[2A\n a loss:\n 4 (5)", uint8(9))
	f.Add("│ a │ loss=2.3 │ 模 │\n│   │ 45 lo    │ 1  │\n  ss: 9 MB \n  loss: 1 GB", uint8(30))
	f.Add("[val] loss=1,234 iter=99999999999999999999 [00:01 los… loss 1.5", uint8(6))
	f.Fuzz(func(t *testing.T, output string, place uint8) {
		cut := min(int(place), len(output))
		for _, pick := range []string{"loss", `val=val (\S+)`} {
			atOnce, picker := scan(pick, output)
			inParts, _ := scan(pick, output[:cut], output[cut:])
			require.Equal(t, atOnce, inParts)
			hint, _ := picker.Hint("loss", nil)
			for _, match := range offered.FindAllStringSubmatch(picker.Findings()[0].Doubt+hint, -1) {
				_, err := regexp.Compile(match[1])
				require.NoError(t, err)
			}
		}
	})
}

func TestALongWordThatWasBrokenInsideItsNumberIsJoined(t *testing.T) {
	const value = "2.75e-10"
	for cut := range len(value) + 1 {
		first := ",loss=" + value[:cut]
		found, _ := scan("loss", strings.Repeat("w", columns-len(first))+first+"\r\n"+value[cut:]+"\r\nloss=1\r\n")
		assert.Equal(t, "2.75e-10 1", found["loss"], cut)
	}
}
