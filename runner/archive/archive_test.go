package archive_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/runner/archive"
	"handcar/spec"
	"handcar/store/files"
)

type contents map[string]string

func (contents) Begin(archive.Header) error { return nil }

func (c contents) Take(member archive.Member, content io.Reader) (string, error) {
	data, err := io.ReadAll(content)
	c[member.Name] = string(data)
	return files.ContentOf(data).SHA256, err
}

func (c contents) archive(t require.TestingT) []byte {
	var members []archive.Member
	for _, name := range slices.Sorted(maps.Keys(c)) {
		members = append(members, archive.Bytes(name, []byte(c[name])))
	}
	var data bytes.Buffer
	_, err := archive.Write(&data, members)
	require.NoError(t, err)
	return data.Bytes()
}

func read(data []byte) (contents, error) {
	found := contents{}
	return found, archive.Read(bytes.NewReader(data), found)
}

func sample() contents {
	return contents{"job.json": "{}", "code/empty": "", "dataset/block": strings.Repeat("\x00", 512)}
}

func TestAnyNamesAndContentsComeBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.Custom(func(t *rapid.T) string {
			parts := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "/b", " ", "\\", "\n", "\r", "é", "\xff", "..", strings.Repeat("x", 90)}), 0, 6)
			return "code/x" + strings.Join(parts.Draw(t, "parts"), "")
		})
		want := contents(rapid.MapOfN(name, rapid.StringN(0, 700, -1), 0, 5).Draw(t, "contents"))
		found, err := read(want.archive(t))
		require.NoError(t, err)
		assert.Equal(t, want, found)
	})
}

func TestTruncationOrAChangedByteIsRefusedAnywhere(t *testing.T) {
	whole := sample().archive(t)
	for at := range whole {
		if at%7 != 0 && at%512 != 0 {
			continue
		}
		_, err := read(whole[:at])
		require.ErrorAs(t, err, new(*spec.InputError), "cut at %d", at)
		altered := bytes.Clone(whole)
		altered[at] ^= 1
		_, err = read(altered)
		require.ErrorAs(t, err, new(*spec.InputError), "changed at %d", at)
	}
	_, err := read(append(whole, make([]byte, 10240)...))
	assert.NoError(t, err, "tar programs fill their last record")
}

func TestWritingRefusesWhatReadingWould(t *testing.T) {
	for _, members := range [][]archive.Member{
		{archive.Bytes("../up", nil)},
		{archive.Bytes("a", nil), archive.Bytes("a", nil)},
		{archive.Bytes("SHA256SUMS", nil)},
		{archive.Bytes(strings.Repeat("a/", 2000)+"a", nil)},
		{{Name: "huge", Size: archive.MaxBytes + 1}},
	} {
		var data bytes.Buffer
		_, err := archive.Write(&data, members)
		assert.Error(t, err)
		assert.Zero(t, data.Len())
	}
}

// sized has one member of zeros, which it never holds.
type sized int64

func (sized) Begin(archive.Header) error { return nil }

func (size sized) Take(_ archive.Member, content io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, content)
	return hex.EncodeToString(hash.Sum(nil)), err
}

func (size sized) writeTo(to io.Writer) (err error) {
	block := make([]byte, 1<<16)
	for left := int64(size); left > 0 && err == nil; left -= int64(len(block)) {
		_, err = to.Write(block)
	}
	return err
}

func TestMemoryDoesNotGrowWithAMembersSize(t *testing.T) {
	const size = sized(64 << 20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	from, to := io.Pipe()
	go func() {
		_, err := archive.Write(to, []archive.Member{{Name: "model/weights", Size: int64(size), WriteTo: size.writeTo}})
		to.CloseWithError(err)
	}()
	require.NoError(t, archive.Read(from, size))
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/8))
}

func FuzzRead(f *testing.F) {
	f.Add(sample().archive(f))
	f.Add(contents{"code/" + strings.Repeat("é", 100): "long name"}.archive(f))
	f.Add(contents{}.archive(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		found, err := read(data)
		total := 0
		for name, content := range found {
			assert.True(t, filepath.IsLocal(name), name)
			total += len(content)
		}
		assert.LessOrEqual(t, total, len(data))
		if err != nil {
			require.ErrorAs(t, err, new(*spec.InputError))
			return
		}
		// What is accepted, any tar reader sees the same.
		reader, count := tar.NewReader(bytes.NewReader(data)), 0
		for header, err := reader.Next(); !errors.Is(err, io.EOF); header, err = reader.Next() {
			require.NoError(t, err)
			content, err := io.ReadAll(reader)
			require.NoError(t, err)
			if want, visited := found[header.Name]; visited {
				assert.Equal(t, want, string(content))
			}
			count++
		}
		assert.Equal(t, len(found)+2, count)
	})
}
