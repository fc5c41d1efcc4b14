package scrub

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"handcar/spec/secret"
)

func newToken() string { return "ghp_x1" + (rand.Text() + rand.Text())[:34] }

func TestAStreamIsMaskedAsItsWholeTextWouldBe(t *testing.T) {
	known := "known-" + rand.Text()
	var s Scrubber
	s.Add("NAME", known)
	lines := []string{
		known, newToken(), "api_key = '" + rand.Text() + "'", "https://me:hunter2@host/",
		// Cut in the wrong place, each of these would look like a token.
		"a" + newToken(), newToken() + strings.Repeat("a", 300),
	}
	edges := []int{pieceSize - 2*margin, pieceSize - margin, pieceSize}
	filler := strings.Repeat("\xff", pieceSize)
	rapid.Check(t, func(t *rapid.T) {
		line := rapid.SampledFrom(lines).Draw(t, "line")
		before := filler[:rapid.SampledFrom(edges).Draw(t, "edge")-rapid.IntRange(0, 50).Draw(t, "before")]
		after := filler[:rapid.SampledFrom([]int{0, 1, 3 * margin}).Draw(t, "after")]
		var masked strings.Builder
		found, err := s.Copy(&masked, iotest.HalfReader(strings.NewReader(before+line+after)), secret.Possible)
		require.NoError(t, err)
		assert.Equal(t, s.Mask(line) != line, found)
		assert.True(t, masked.String() == before+s.Mask(line)+after)
	})
}

func searched(t require.TestingT, dir string, file File, content []byte) Result {
	file.Location = filepath.Join(dir, "file")
	require.NoError(t, os.WriteFile(file.Location, content, 0o600))
	found, err := new(Scrubber).Search(file)
	require.NoError(t, err)
	return found
}

// packers open a writer whose content goes into to, under that name if the format has names.
var packers = []func(to io.Writer, name string, size int) (io.Writer, io.Closer, error){
	func(to io.Writer, _ string, _ int) (io.Writer, io.Closer, error) {
		w := gzip.NewWriter(to)
		return w, w, nil
	},
	func(to io.Writer, _ string, _ int) (io.Writer, io.Closer, error) {
		w := zlib.NewWriter(to)
		return w, w, nil
	},
	func(to io.Writer, name string, _ int) (io.Writer, io.Closer, error) {
		w := zip.NewWriter(to)
		member, err := w.Create(name)
		return member, w, err
	},
	func(to io.Writer, name string, size int) (io.Writer, io.Closer, error) {
		w := tar.NewWriter(to)
		return w, w, w.WriteHeader(&tar.Header{Name: name, Size: int64(size)})
	},
}

func pack(t require.TestingT, packer int, name string, content []byte) []byte {
	var packed bytes.Buffer
	to, closer, err := packers[packer](&packed, name, len(content))
	require.NoError(t, err)
	_, err = to.Write(content)
	require.NoError(t, err)
	require.NoError(t, closer.Close())
	return packed.Bytes()
}

func TestACredentialIsFoundUnderAnyPacking(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		line := rapid.SampledFrom([]string{"", newToken()}).Draw(t, "line")
		content := []byte(strings.Repeat("a row\n", rapid.IntRange(1, 2000).Draw(t, "rows")) + line)
		for _, packer := range rapid.SliceOfN(rapid.IntRange(0, len(packers)-1), 1, 4).Draw(t, "packers") {
			content = pack(t, packer, "inner", content)
		}
		found := searched(t, dir, File{Name: "rows"}, content)
		assert.Equal(t, line != "", strings.HasPrefix(found.Finding, "a GitHub token"))
		assert.False(t, found.Maskable || found.Opaque)
	})
}

func TestAFileThatNeedsAMissingProgramIsNotPassedAsClean(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	const mark = "\x28\xb5\x2f\xfd"
	assert.Contains(t, searched(t, dir, File{Name: "a.zst"}, []byte(mark)).Finding, "install zstd")

	// The stand-in prints what it would have unpacked.
	require.NoError(t, os.WriteFile(filepath.Join(dir, "zstd"), []byte("#!/bin/sh\necho "+newToken()), 0o700))
	assert.Equal(t, "a GitHub token", searched(t, dir, File{Name: "a.zst"}, []byte(mark)).Finding)
}

func TestEachKindOfFileIsJudgedAsItCanBe(t *testing.T) {
	dir, token := t.TempDir(), newToken()
	search := func(name, content string) Result { return searched(t, dir, File{Name: name}, []byte(content)) }

	assert.Equal(t, Result{Finding: "a GitHub token, line 2", Maskable: true, AtLeast: secret.Likely, Values: []string{token}}, search("a.py", "é\nlogin('"+token+"')"))
	assert.Equal(t, Result{Finding: "a GitHub token", MayBeData: true, AtLeast: secret.Certain, Values: []string{token}}, search("args.bin", "\x80\x00"+token))
	assert.True(t, search("wandb_key.txt", rand.Text()+"\n").Whole)
	assert.True(t, search("job.yaml", "apiVersion: v1\nkind: Secret\nstringData: {A: b}").Whole)
	assert.Equal(t, "the credential file a/.env", search("a.zip", string(pack(t, 2, "a/.env", []byte("A=b")))).Finding)

	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("$t = " + token)
	require.NoError(t, err)
	assert.Equal(t, "a GitHub token", search("a.ps1", wide).Finding)

	cut := pack(t, 0, "", []byte(token+"\n"+strings.Repeat(rand.Text()+"\n", 9)))
	found := search("killed.log.gz", string(cut[:len(cut)-9]))
	assert.True(t, found.Finding != "" && found.Opaque, "what can be unpacked of a damaged file is searched")
	assert.True(t, search("rows.parquet", "PAR1\x15\x00").Opaque)

	const password = `connect(password="hunter2")`
	assert.True(t, search("a.py", password).Doubtful)
	assert.Empty(t, search("questions.jsonl", password).Finding)
	assert.Empty(t, searched(t, dir, File{Name: "a.py", IsData: true}, []byte(password)).Finding)
}
