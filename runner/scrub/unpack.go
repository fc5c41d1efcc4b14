package scrub

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"os/exec"
	"slices"

	"golang.org/x/text/encoding/unicode"

	"handcar/spec/secret"
)

const (
	// deepestLayer is above a compressed file in a wheel in a compressed tar file.
	deepestLayer = 6
	// largestNestedZip bounds a zip file inside another file, which has to be read into memory.
	largestNestedZip = 64 << 20
)

var errOpaque = errors.New("the content cannot be unpacked")

// packed is the content of an archive or a compressed file. Only one that lies on disk has random access.
type packed struct {
	io.Reader
	at   io.ReaderAt
	size int64
}

// packing is a format whose bytes do not show what it holds.
type packing int

const (
	asGzip packing = iota + 1
	asZlib
	asBzip2
	asZstd
	asXZ
	asUTF16
	asZip
	asTar
	asOther
)

// packingOf goes by a file's first bytes, and returns 0 for a plain file.
func packingOf(head []byte) packing {
	begins := func(marks ...string) bool {
		return slices.ContainsFunc(marks, func(mark string) bool { return bytes.HasPrefix(head, []byte(mark)) })
	}
	switch {
	case begins("\x1f\x8b\x08"):
		return asGzip
	case begins("x\x01", "x\x5e", "x\x9c", "x\xda") && !isText(head): // joblib's default
		return asZlib
	case begins("BZh") && len(head) > 10 && string(head[4:10]) == "1AY&SY":
		return asBzip2
	case begins("\x28\xb5\x2f\xfd"):
		return asZstd
	case begins("\xfd7zXZ\x00"):
		return asXZ
	case begins("\xff\xfe", "\xfe\xff"):
		return asUTF16
	case begins("PK\x03\x04"):
		return asZip
	case len(head) > 262 && string(head[257:262]) == "ustar" && !isText(head):
		return asTar
	case begins("PAR1\x15", "7z\xbc\xaf", "Rar!\x1a", "\x04\x22\x4d\x18"): // the last is LZ4
		return asOther
	}
	return 0
}

func (s *search) unpack(format packing, content packed, layers []string) (err error) {
	var plain io.Reader
	switch format {
	case asGzip:
		plain, err = gzip.NewReader(content)
	case asZlib:
		plain, err = zlib.NewReader(content)
	case asBzip2:
		plain = bzip2.NewReader(content)
	case asUTF16:
		plain = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Reader(content)
	case asXZ:
		return s.searchThrough("xz", content, layers)
	case asZstd:
		return s.searchThrough("zstd", content, layers)
	case asZip:
		return s.searchZip(content, layers)
	case asTar:
		return s.searchTar(content, layers)
	default:
		s.Opaque = true
		return s.scan(content, layers)
	}
	if err != nil {
		return err
	}
	return s.searchInner("", plain, layers)
}

// searchInner searches what was packed under that name.
func (s *search) searchInner(name string, content io.Reader, layers []string) error {
	if s.Finding == "" && secret.IsFile(name) {
		s.Finding = "the credential file " + name + inside(layers)
	}
	if s.Finding != "" { // a packed file cannot be masked, so one finding decides
		return nil
	}
	if layers = append(slices.Clip(layers), name); len(layers) > deepestLayer {
		return errOpaque
	}
	from := bufio.NewReaderSize(content, headSize)
	head, err := from.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return errors.Join(err, s.scan(bytes.NewReader(head), layers))
	}
	if format := packingOf(head); format != 0 {
		// The files after it are still to be searched.
		s.Opaque = s.unpack(format, packed{Reader: from}, layers) != nil || s.Opaque
		return nil
	}
	return s.scan(from, layers)
}

// searchThrough runs the format's own program, since its Go libraries would slow the start of every command.
func (s *search) searchThrough(program string, content io.Reader, layers []string) error {
	command := exec.Command(program, "--decompress", "--stdout")
	if command.Err != nil {
		s.Finding, s.Doubtful = "possibly; install "+program+" to have it searched", true
		return nil
	}
	command.Stdin = content
	plain, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	err = s.searchInner("", plain, layers)
	_, drainErr := io.Copy(io.Discard, plain)
	return errors.Join(err, drainErr, command.Wait())
}

func (s *search) searchTar(content io.Reader, layers []string) error {
	for members := tar.NewReader(content); ; {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && header.Typeflag == tar.TypeReg {
			err = s.searchInner(header.Name, members, layers)
		}
		if err != nil {
			return err
		}
	}
}

func (s *search) searchZip(content packed, layers []string) error {
	if content.at == nil {
		data, err := io.ReadAll(io.LimitReader(content, largestNestedZip+1))
		if err != nil || len(data) > largestNestedZip {
			return errors.Join(errOpaque, s.scan(io.MultiReader(bytes.NewReader(data), content), layers))
		}
		content.at, content.size = bytes.NewReader(data), int64(len(data))
	}
	members, err := zip.NewReader(content.at, content.size)
	if err != nil {
		return err
	}
	for _, member := range members.File {
		if !member.Mode().IsRegular() {
			continue
		}
		plain, err := member.Open()
		if err == nil {
			err = errors.Join(s.searchInner(member.Name, plain, layers), plain.Close())
		}
		s.Opaque = s.Opaque || err != nil
	}
	return nil
}
