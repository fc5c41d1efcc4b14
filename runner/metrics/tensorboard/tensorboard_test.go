package tensorboard

import (
	"bytes"
	"encoding/binary"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/runner/metrics/source"
	st "handcar/runner/metrics/source/sourcetest"
	"handcar/store"
)

const name, now = "events.out.tfevents.1.host", st.Since + 1.5

func plugin(name string, content []byte) []byte {
	return st.Message(1, st.Message(1, name, 2, content))
}

func session(field int, content []byte) []byte {
	return st.Event(now, 0, "_hparams_", 9, plugin("hparams", st.Message(field, content)))
}

func everyKind() [][]byte {
	half := binary.LittleEndian.AppendUint32(nil, math.Float32bits(0.5))
	setting := func(name string, kind int, value any) []byte {
		return st.Message(1, st.Message(1, name, 2, st.Message(kind, value)))
	}
	return [][]byte{
		st.Scalar(now, 0, "hp_metric", -1),
		st.Scalar(now, 1, "val/loss", 0.25),
		st.Scalar(now, -2, "val/loss", float32(math.NaN())),
		st.Event(now, 1, "tensor", 8, st.Message(1, 1, 2, "", 4, half), 9, plugin("scalars", nil)),
		st.Event(now, 2, "tensor", 8, st.Message(1, 1, 5, half)),
		st.Event(now, 3, "tensor", 8, st.Message(1, 2, 6, 0.1)),
		st.Event(now, 4, "tensor", 8, st.Message(1, 9, 10, []byte{7})),
		st.Event(now, 1, "vector", 8, st.Message(1, 1, 2, st.Message(2, st.Message(1, 2)), 5, half)),
		st.Event(now, 1, "curve", 8, st.Message(1, 1, 4, half), 9, plugin("pr_curves", nil)),
		st.Event(now, 5, "sample", 4, st.Message(4, "first picture")),
		st.Event(now, 6, "sample", 8, st.Message(1, 7, 8, "4", 8, "4", 8, "second picture"), 9, plugin("images", nil)),
		st.Event(now, 0, "args/text_summary", 8, st.Message(1, 7, 8, `{"seed": 4, "fsdp": {"xla": false}, "to": [1,  2]}`), 9, plugin("text", nil)),
		session(3, slices.Concat(setting("lr", 2, 1e-5), setting("opt", 3, "adam"), setting("amp", 4, 1))),
	}
}

func TestScalarsHyperparametersAndImagesAreRead(t *testing.T) {
	content := st.EventFile(now, everyKind()...)
	found := st.Read(t, Format, filepath.Join(t.TempDir(), name), content)
	assert.Empty(t, found.Errors)
	assert.Equal(t, map[string]string{"val/loss": "1:0.25 -2:NaN", "tensor": "1:0.5 2:0.5 3:0.1 4:7"}, found.Scalars)
	assert.Equal(t, store.Time(1_001_500_000), found.Times[0])
	assert.Equal(t, map[string]string{"lr": "1e-05", "opt": "adam", "amp": "true", "seed": "4", "fsdp.xla": "false", "to": "[1, 2]"}, found.Hyperparameters)
	require.Len(t, found.Images, 2)
	for i, want := range []string{"first picture", "second picture"} {
		assert.Equal(t, want, string(content[found.Images[i].Start:][:found.Images[i].Size]))
	}
}

func TestDamageCostsOnlyTheRecordThatItHits(t *testing.T) {
	path := filepath.Join(t.TempDir(), name)
	large := st.Event(now, 0, "graph", 5, bytes.Repeat([]byte{1}, 2*source.ChunkSize))
	first, second, third := st.Scalar(now, 1, "a", 1), st.Scalar(now, 2, "a", 2), st.Scalar(now, 3, "a", 3)
	start, end, whole := len(st.EventFile(now, large, first)), len(st.EventFile(now, large, first, second)), st.EventFile(now, large, first, second, third)
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.IntRange(start+1, end-1).Draw(t, "at")
		flipped := slices.Clone(whole)
		flipped[at] ^= 0x10
		for want, content := range map[string][][]byte{"1:1": {whole[:at]}, "1:1 3:3": {flipped, slices.Concat(whole[:at], whole[end:])}} {
			for _, content := range content {
				found := st.Read(t, Format, path, content[:rapid.IntRange(0, len(content)).Draw(t, "seen first")], content)
				require.Equal(t, want, found.Scalars["a"])
				require.NotEmpty(t, found.Errors)
			}
		}
	})
}

func TestOnlyWhatWasLoggedAfterTheJobBeganCounts(t *testing.T) {
	path, old := filepath.Join(t.TempDir(), name), st.Scalar(st.Since-5, 1, "a", 1)
	copied := st.Read(t, Format, path, st.EventFile(st.Since-9, old))
	assert.Empty(t, copied.Scalars)
	assert.Equal(t, []error{source.ErrOlder}, copied.Errors)
	assert.Equal(t, "2:2", st.Read(t, Format, path, st.EventFile(st.Since-9, old, st.Scalar(now, 2, "a", 2))).Scalars["a"])
	assert.Equal(t, "1:1", st.Read(t, Format, path, st.EventFile(now, old)).Scalars["a"], "a script may give any wall time")
}

func TestAFileThatIsWrittenAnewIsAnotherRun(t *testing.T) {
	found := st.Read(t, Format, filepath.Join(t.TempDir(), name), st.EventFile(now, st.Scalar(now, 1, "a", 1)), st.EventFile(now, st.Scalar(now, 1, "a", 2), st.Scalar(now, 2, "a", 3)))
	assert.Equal(t, "1:1 1:2 2:3", found.Scalars["a"])
	assert.Len(t, found.Runs, 2)
}

func TestTheValuesOfAddHparamsAreASummaryOfTheRunAroundThem(t *testing.T) {
	dir, content := t.TempDir(), st.EventFile(now, session(4, nil), st.Scalar(now, 0, "acc", 1))
	assert.False(t, st.Read(t, Format, filepath.Join(dir, name), content).Runs[0].Summary)
	assert.True(t, st.Read(t, Format, filepath.Join(dir, "1001.5", name), content).Runs[0].Summary)
}

func FuzzEventFile(f *testing.F) { st.Fuzz(f, Format, name, st.EventFile(now, everyKind()...)) }

// A checksum keeps the fuzzer out of a file's events, so this one gets them framed.
func FuzzEvent(f *testing.F) {
	for _, event := range everyKind() {
		f.Add(event)
	}
	path := filepath.Join(f.TempDir(), name)
	f.Fuzz(func(t *testing.T, event []byte) {
		found := st.Read(t, Format, path, st.EventFile(now, event, st.Scalar(now, 1, "after", 1)))
		require.Contains(t, found.Scalars["after"], "1:1")
	})
}
