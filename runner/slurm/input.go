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
	inputFile = "input"
	// inputEndFile is empty until all of the input is there.
	inputEndFile = "input-end"
	// inputReadFile says how much of it the trainer has taken.
	inputReadFile = "input-read"
)

const (
	inputInterval = 100 * time.Millisecond
	// inputAhead bounds the input that waits on disk, since it may have no end and no reader.
	inputAhead = 16 << 20
)

// PassInput is the login node's side. It returns when the input has ended.
func (h Handover) PassInput(input io.Reader) error {
	buffer := make([]byte, 1<<20)
	for {
		count, readErr := input.Read(buffer)
		size, err := h.appendInput(buffer[:count])
		if err != nil || readErr != nil {
			return errors.Join(err, os.WriteFile(h.Path(inputEndFile), []byte{'\n'}, 0o600))
		}
		for size-h.inputRead() > inputAhead {
			time.Sleep(inputInterval)
		}
	}
}

func (h Handover) appendInput(data []byte) (size int64, err error) {
	file, err := os.OpenFile(h.Path(inputFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return 0, err
	}
	if _, err = file.Write(data); err == nil {
		size, err = file.Seek(0, io.SeekEnd)
	}
	return size, errors.Join(err, file.Close())
}

func (h Handover) inputRead() int64 {
	text, _ := os.ReadFile(h.Path(inputReadFile)) // what cannot be read only delays the input
	count, _ := strconv.ParseInt(string(text), 10, 64)
	return count
}

// TakeInput is the node's side. It returns when the input has ended, or to takes no more.
func (h Handover) TakeInput(to io.Writer) error {
	for offset := int64(0); ; {
		end, err := os.ReadFile(h.Path(inputEndFile))
		if err != nil {
			return err
		}
		file, err := os.Open(h.Path(inputFile))
		if err != nil {
			return err
		}
		count, err := io.Copy(to, io.NewSectionReader(file, offset, inputAhead/4))
		switch offset, err = offset+count, errors.Join(err, file.Close()); {
		case err != nil || count == 0 && len(end) > 0:
			return err
		case count == 0:
			time.Sleep(inputInterval)
		default:
			_ = os.WriteFile(h.Path(inputReadFile), fmt.Append(nil, offset), 0o600) // it is written again
		}
	}
}
