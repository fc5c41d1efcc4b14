package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"handcar/store/files"
)

const bufferSize = 1 << 20

// Bytes returns a member with this content.
func Bytes(name string, data []byte) Member {
	return Member{Name: name, Size: int64(len(data)), WriteTo: func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}}
}

// Generated returns a member whose size is found by running write once before it is needed.
func Generated(name string, write func(io.Writer) error) (Member, error) {
	var size counter
	err := write(&size)
	return Member{Name: name, Size: int64(size), WriteTo: write}, err
}

type counter int64

func (c *counter) Write(data []byte) (int, error) {
	*c += counter(len(data))
	return len(data), nil
}

// Write makes an archive of the members. It writes nothing if Read would refuse their names or number.
func Write(to io.Writer, members []Member) (Header, error) {
	header := Header{Format: Format, Files: len(members)}
	var taken names
	for _, member := range members {
		if err := taken.add(member.Name); err != nil {
			return header, err
		}
		header.Bytes += member.Size
	}
	opening, err := json.Marshal(header)
	if err != nil {
		return header, err
	}
	if err := header.checkLimits(); err != nil {
		return header, err
	}
	buffered := bufio.NewWriterSize(to, bufferSize)
	w := writer{tar: tar.NewWriter(buffered), now: time.Now()}
	if err := w.add(Bytes(headerName, append(opening, '\n'))); err != nil {
		return header, err
	}
	for _, member := range members {
		if err := w.add(member); err != nil {
			return header, fmt.Errorf("%s: %w", member.Name, err)
		}
	}
	if err := w.add(Bytes(sumsName, w.sums.Bytes())); err != nil {
		return header, err
	}
	if err := w.tar.Close(); err != nil {
		return header, err
	}
	return header, buffered.Flush()
}

type writer struct {
	tar  *tar.Writer
	sums bytes.Buffer
	now  time.Time
}

func (w *writer) add(member Member) error {
	err := w.tar.WriteHeader(&tar.Header{
		Typeflag: tar.TypeReg, Name: member.Name, Size: member.Size, Mode: int64(member.Mode()),
		ModTime: cmp.Or(member.Modified, w.now).Truncate(time.Second),
	})
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := member.WriteTo(io.MultiWriter(w.tar, hash)); err != nil {
		return err
	}
	if err := w.tar.Flush(); err != nil {
		return err
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	if member.SHA256 != "" && member.SHA256 != sum {
		return files.ErrCorrupt
	}
	w.sums.WriteString(sumLine(sum, member.Name))
	return nil
}
