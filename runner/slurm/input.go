package slurm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"
)

// A job's standard input reaches its first node through the Handover, since a pipe does not cross hosts.
const (
	// inputFile is a ring of inputRing bytes, since the input may have no end and no reader.
	inputFile = "input"
	// These say how many bytes the submitter has given, and how many the trainer has taken.
	inputWrittenFile, inputReadFile = "input-written", "input-read"
	// inputEndFile is empty until all of the input has been given.
	inputEndFile = "input-end"
)

const (
	inputInterval = 100 * time.Millisecond
	inputRing     = 16 << 20
)

// PassInput is the login node's side. It returns when the input has ended.
func (h Handover) PassInput(input io.Reader) error {
	buffer := make([]byte, 1<<20)
	for written := h.count(inputWrittenFile); ; {
		for written+int64(len(buffer))-h.count(inputReadFile) > inputRing {
			time.Sleep(inputInterval)
		}
		at := written % inputRing
		size, readErr := input.Read(buffer[:min(int64(len(buffer)), inputRing-at)])
		err := h.writeInput(buffer[:size], at)
		if written += int64(size); err == nil {
			err = h.setCount(inputWrittenFile, written)
		}
		if err != nil || readErr != nil {
			return errors.Join(err, os.WriteFile(h.Path(inputEndFile), []byte{'\n'}, 0o600))
		}
	}
}

// writeInput closes the file each time, which is what shows the bytes to another host.
func (h Handover) writeInput(data []byte, at int64) error {
	file, err := os.OpenFile(h.Path(inputFile), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, at)
	return errors.Join(err, file.Close())
}

// count is too low while it is being written, which only delays the input.
func (h Handover) count(file string) int64 {
	text, _ := os.ReadFile(h.Path(file))
	count, _ := strconv.ParseInt(string(text), 10, 64)
	return count
}

func (h Handover) setCount(file string, count int64) error {
	return os.WriteFile(h.Path(file), fmt.Append(nil, count), 0o600)
}

// TakeInput is the node's side. It returns when the input has ended, or to takes no more.
func (h Handover) TakeInput(to io.Writer) error {
	for read := int64(0); ; {
		end, err := os.ReadFile(h.Path(inputEndFile))
		waiting, at := h.count(inputWrittenFile)-read, read%inputRing
		if err != nil || waiting <= 0 && len(end) > 0 {
			return err
		}
		if waiting <= 0 {
			time.Sleep(inputInterval)
			continue
		}
		file, err := os.Open(h.Path(inputFile))
		if err != nil {
			return err
		}
		size, err := io.Copy(to, io.NewSectionReader(file, at, min(waiting, inputRing-at, inputRing/4)))
		read += size
		if err = errors.Join(err, file.Close(), h.setCount(inputReadFile, read)); err != nil {
			return err
		}
	}
}
