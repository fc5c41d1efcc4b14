package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"handcar/spec"
)

const (
	blockSize = 512
	// maxTrailer allows for tar programs, which fill their last record with zeros.
	maxTrailer = 1 << 20
)

// Visitor takes what Read finds. None of it may be used before Read has returned without an error.
type Visitor interface {
	Begin(Header) error
	// Take reads all of the content and returns its SHA-256, which storing it yields anyway.
	Take(member Member, content io.Reader) (sum string, err error)
}

// Read checks a whole archive while it hands the members to the visitor. A fault of the archive is a
// spec.InputError.
func Read(from io.Reader, visitor Visitor) error {
	r := &reader{stream: stream{from: bufio.NewReaderSize(from, bufferSize)}}
	r.tar = tar.NewReader(&r.stream)
	left, err := r.header()
	if err != nil {
		return err
	}
	if err := visitor.Begin(left); err != nil {
		return err
	}
	var taken names
	for ; left.Files > 0; left.Files-- {
		member, err := r.next()
		if err != nil {
			return err
		}
		if member.Name == sumsName {
			return spec.Invalid("it lacks %d of the files that it announces", left.Files)
		}
		if err := taken.add(member.Name); err != nil {
			return spec.Invalid("%w", err)
		}
		if member.Size > left.Bytes {
			return spec.Invalid("%q has %d bytes, which is more than the archive announces", member.Name, member.Size)
		}
		left.Bytes -= member.Size
		sum, err := visitor.Take(member, r)
		if err != nil {
			return err
		}
		r.sums = append(r.sums, sumLine(sum, member.Name))
	}
	if err := r.checkSums(); err != nil {
		return err
	}
	if left.Bytes != 0 {
		return spec.Invalid("it lacks %d of the bytes that it announces", left.Bytes)
	}
	return r.checkEnd()
}

type reader struct {
	stream stream
	tar    *tar.Reader
	// sums holds the line that SHA256SUMS must have for each member so far.
	sums []string
}

// stream counts bytes, and checks those that tar passes over.
type stream struct {
	from   io.Reader
	offset int64
	// zerosUntil is where the padding after the last member ends.
	zerosUntil int64
}

func (s *stream) Read(buffer []byte) (int, error) {
	n, err := s.from.Read(buffer)
	if padding := min(int64(n), s.zerosUntil-s.offset); padding > 0 && !allZero(buffer[:padding]) {
		return 0, spec.Invalid("it is altered: there is data between two files, near byte %d", s.offset)
	}
	s.offset += int64(n)
	return n, err
}

func allZero(data []byte) bool { return len(bytes.Trim(data, "\x00")) == 0 }

func truncated() error { return spec.Invalid("it is truncated") }

// Read yields the current member's content.
func (r *reader) Read(buffer []byte) (int, error) {
	n, err := r.tar.Read(buffer)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = truncated()
	}
	return n, err
}

func (r *reader) next() (Member, error) {
	r.expectPadding()
	found, err := r.tar.Next()
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return Member{}, truncated()
	case errors.Is(err, tar.ErrHeader) || errors.Is(err, tar.ErrFieldTooLong):
		return Member{}, spec.Invalid("it is damaged before byte %d", r.stream.offset)
	case err != nil && !errors.Is(err, tar.ErrInsecurePath):
		return Member{}, err
	case found.Typeflag != tar.TypeReg || isSparse(found):
		return Member{}, spec.Invalid("%q is a link, a folder or a special file, and an archive holds only plain files", found.Name)
	}
	return Member{Name: found.Name, Size: found.Size, Executable: found.Mode&0o100 != 0, Modified: found.ModTime}, nil
}

// isSparse tells a file that a few bytes of the archive could inflate to any size.
func isSparse(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return false
}

func (r *reader) expectPadding() {
	r.stream.zerosUntil = (r.stream.offset + blockSize - 1) / blockSize * blockSize
}

func (r *reader) header() (header Header, err error) {
	member, err := r.next()
	if err != nil && !errors.As(err, new(*spec.InputError)) {
		return header, err
	}
	if err != nil || member.Name != headerName || member.Size > blockSize {
		return header, spec.Invalid("it does not begin with %s, as the uncompressed tar file that `handcar export` writes does", headerName)
	}
	data, err := io.ReadAll(r)
	if err != nil {
		return header, err
	}
	sum := sha256.Sum256(data)
	r.sums = append(r.sums, sumLine(hex.EncodeToString(sum[:]), headerName))
	if err := json.Unmarshal(data, &header); err != nil {
		return header, spec.Invalid("%s is damaged: %w", headerName, err)
	}
	if header.Format != Format {
		return header, spec.Invalid("it has format %d and this Handcar reads format %d, so it needs another release of Handcar", header.Format, Format)
	}
	if err := header.checkLimits(); err != nil {
		return header, spec.Invalid("%w", err)
	}
	return header, nil
}

func (r *reader) checkSums() error {
	member, err := r.next()
	if err != nil {
		return err
	}
	if member.Name != sumsName {
		return spec.Invalid("%q is one file more than it announces", member.Name)
	}
	for _, want := range r.sums {
		line := make([]byte, min(int64(len(want)), member.Size))
		if _, err := io.ReadFull(r, line); err != nil {
			return err
		}
		if member.Size -= int64(len(line)); string(line) != want {
			_, name, _ := strings.Cut(strings.TrimSuffix(want, "\n"), "  ")
			return spec.Invalid("it is altered: %q does not match its hash in %s", name, sumsName)
		}
	}
	if member.Size > 0 {
		return spec.Invalid("it is altered: %s lists files that it does not hold", sumsName)
	}
	return nil
}

// checkEnd insists on the two empty blocks that end a tar file, which package tar does not.
func (r *reader) checkEnd() error {
	r.expectPadding()
	rest, err := io.ReadAll(io.LimitReader(&r.stream, maxTrailer+1))
	switch {
	case err != nil:
		return err
	case len(rest) > maxTrailer || !allZero(rest):
		return spec.Invalid("it is altered: there is data after %s", sumsName)
	case r.stream.offset < r.stream.zerosUntil+2*blockSize:
		return truncated()
	}
	return nil
}
