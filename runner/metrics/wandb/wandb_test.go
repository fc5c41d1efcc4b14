package wandb

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/runner/metrics/source"
	st "handcar/runner/metrics/source/sourcetest"
	"handcar/store"
	"handcar/store/files"
)

const name = "run-abc.wandb"

// logOf frames records as W&B does.
func logOf(records ...[]byte) []byte {
	file := []byte(magic + "\x00")
	for _, record := range records {
		for begun := false; !begun || len(record) > 0; begun = true {
			if room := blockSize - len(file)%blockSize; room < headerSize {
				file = append(file, make([]byte, room)...)
			}
			size := min(len(record), blockSize-len(file)%blockSize-headerSize)
			kind := map[[2]bool]byte{{false, true}: whole, {false, false}: first, {true, false}: middle, {true, true}: last}[[2]bool{begun, size == len(record)}]
			fragment := append([]byte{kind}, record[:size]...)
			file = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint32(file, crc32.ChecksumIEEE(fragment)), uint16(size))
			file, record = append(file, fragment...), record[size:]
		}
	}
	return file
}

// items takes pairs of a name, with dots between nested keys, and a value in JSON.
func items(pairs ...string) (list []byte) {
	for i := 0; i < len(pairs); i += 2 {
		var item []byte
		for key := range strings.SplitSeq(pairs[i], ".") {
			item = append(item, st.Message(2, key)...)
		}
		list = append(list, st.Message(1, append(item, st.Message(16, pairs[i+1])...))...)
	}
	return list
}

func row(step int, pairs ...string) []byte {
	return st.Message(2, append(items(append(pairs, "_timestamp", "1002.5", "_runtime", "1")...), st.Message(2, st.Message(1, step))...))
}

func begins(seconds int) []byte {
	return st.Message(17, st.Message(8, "first", 17, st.Message(1, seconds), 4, items("_wandb", "{}", "lr", "0.1", "opt", `{"name": "adam"}`)))
}

func everyKind() [][]byte {
	return [][]byte{
		begins(st.Since),
		st.Message(5, items("late", "true")),
		row(0, "loss", "0.5", "val.acc", "NaN", "note", `"7"`, "ok", "true", "spread._type", `"histogram"`, "spread.count", "3"),
		row(7, "loss", "-Infinity", "val", `{"acc": NaN, "f1": 1}`, "img", `{"_type": "image-file", "path": "media/a.png", "caption": "c", "width": 4}`),
		row(8, "many._type", `"images/separated"`, "many.filenames", `["media/a.png", "../run-abc.wandb", "media/gone.png"]`),
		st.Message(2, st.Message(1, st.Message(1, "_step", 5, 18), 1, st.Message(1, "typed", 6, 0.25), 1, st.Message(1, "count", 5, 5))),
		st.Message(3, st.Message(1, st.Message(1, "best", 16, "0.9"), 1, st.Message(2, "loss", 2, "min", 16, "0"))),
	}
}

func TestHistorySummaryConfigAndImagesAreRead(t *testing.T) {
	dir := t.TempDir()
	st.Write(t, filepath.Join(dir, "files/media/a.png"), []byte("picture"))
	found := st.Read(t, Format, filepath.Join(dir, name), logOf(everyKind()...))
	assert.Empty(t, found.Errors)
	assert.Equal(t, map[string]string{
		"loss": "0:0.5 7:-Infinity", "val.acc": "0:NaN 7:NaN", "val.f1": "7:1", "typed": "9:0.25", "count": "9:-3", "best": "9:0.9",
	}, found.Scalars)
	assert.Equal(t, store.Time(1_002_500_000), found.Times[0])
	assert.Equal(t, map[string]string{"lr": "0.1", "opt.name": "adam", "late": "true"}, found.Hyperparameters)
	assert.Equal(t, []any{"first", false, true}, []any{found.Runs[0].Path, found.Runs[0].Summary, found.Runs[1].Summary})
	require.Len(t, found.Images, 2)
	assert.Equal(t, []any{"img", "c", "many", int64(8)}, []any{found.Images[0].Name, found.Images[0].Caption, found.Images[1].Name, found.Images[1].Step})
}

func TestRecordsAreReadOnceHoweverBlocksAndWritesFall(t *testing.T) {
	path := filepath.Join(t.TempDir(), name)
	rapid.Check(t, func(t *rapid.T) {
		var records [][]byte
		var want []string
		nearABlock := rapid.OneOf(rapid.IntRange(blockSize-120, blockSize-80), rapid.IntRange(0, 4*blockSize))
		for step, size := range rapid.SliceOfN(nearABlock, 1, 6).Draw(t, "sizes") {
			records, want = append(records, row(step, "a", "1", "pad", `"`+strings.Repeat("x", size)+`"`)), append(want, fmt.Sprint(step, ":1"))
		}
		content := logOf(records...)
		found := st.Read(t, Format, path, content[:rapid.IntRange(0, len(content)).Draw(t, "seen first")], content)
		require.Empty(t, found.Errors)
		require.Equal(t, strings.Join(want, " "), found.Scalars["a"])
	})
}

func TestDamageCostsTheRestOfItsBlock(t *testing.T) {
	path := filepath.Join(t.TempDir(), name)
	content := logOf(row(1, "a", "1"), row(2, "a", "2", "pad", `"`+strings.Repeat("x", blockSize)+`"`), row(3, "a", "3"))
	damaged := st.Read(t, Format, path, bytes.Replace(content, []byte("xx"), []byte("xy"), 1))
	assert.Equal(t, []any{"1:1 3:3", []error{source.ErrDamaged}}, []any{damaged.Scalars["a"], damaged.Errors})
	for _, size := range []int{blockSize - 9, blockSize} {
		cut := st.Read(t, Format, path, content[:size])
		assert.Equal(t, []any{"1:1", []error{source.ErrCut}}, []any{cut.Scalars["a"], cut.Errors})
	}
}

func TestARunFromBeforeTheJobIsLeftOut(t *testing.T) {
	found := st.Read(t, Format, filepath.Join(t.TempDir(), name), logOf(begins(st.Since-9), st.Message(2, items("a", "1", "_timestamp", "995"))))
	assert.Empty(t, found.Scalars)
	assert.Empty(t, found.Hyperparameters)
	assert.Equal(t, []error{source.ErrOlder}, found.Errors)
}

// W&B's uploader reads the file back while it writes it.
func TestAnOnlineRunIsReadWithNoLockAndNoChange(t *testing.T) {
	path := filepath.Join(t.TempDir(), "wandb/run-20270102_100000-abc", name)
	content := logOf(begins(st.Since), st.Message(2, items("a", "5")), st.Message(2, items("a", "6"))) // as in shared mode
	st.Write(t, path, content)
	writer, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, syscall.Flock(int(writer.Fd()), syscall.LOCK_EX))
	before, err := writer.Stat()
	require.NoError(t, err)

	require.True(t, Format.Matches(path))
	found := st.NewFound()
	found.Drain(Format.Open(path, source.Seconds(st.Since)), true)
	assert.Equal(t, map[string]string{"a": "0:5 1:6"}, found.Scalars)
	after, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, files.StampOf(before), files.StampOf(after))
}

func FuzzLog(f *testing.F) { st.Fuzz(f, Format, name, logOf(everyKind()[:3]...)) }

// A checksum keeps the fuzzer out of a file's records, so this one gets them framed.
func FuzzRecord(f *testing.F) {
	for _, record := range everyKind() {
		f.Add(record)
	}
	path := filepath.Join(f.TempDir(), name)
	f.Fuzz(func(t *testing.T, record []byte) {
		require.Contains(t, st.Read(t, Format, path, logOf(record, row(1, "after", "1"))).Scalars["after"], "1:1")
	})
}
