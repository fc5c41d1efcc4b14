package download

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"os"
	"sync"
)

const (
	// A file is cut into about partsPerFile ranges, within these bounds. Small parts keep the hash close
	// behind the download, and large ones spare round trips.
	partsPerFile     = 128
	minPart, maxPart = 8 << 20, 64 << 20
	// resumableSize is the least for which a record of progress is cheaper than starting over.
	resumableSize = 64 << 10
	flushEvery    = 128 << 20
	// recordSize is a part's room in the progress file: its count of bytes, and their CRC.
	recordSize     = 12
	progressSuffix = ".progress"
)

var errAbandoned = errors.New("the download was abandoned")

// part is a range of the file, filled from its start by one goroutine. Its size is -1 if unknown.
type part struct {
	start, size, done int64
	crc               uint32
}

// partial is a file being filled. Its progress file is never synced: the CRCs show which parts
// outlived a power cut.
type partial struct {
	data, progress *os.File
	// File systems take one write to a file at a time. Writers would spin in the kernel, and crowd out the hash.
	writing sync.Mutex

	mutex sync.Mutex // guards the rest; a part's own goroutine may read that part without it
	grown sync.Cond
	parts []part
	// front is the first part that is not full.
	front            int
	finished, failed bool
}

func openPartial(path string, size int64, ranged bool) (p *partial, err error) {
	p = &partial{parts: []part{{size: size}}}
	p.grown.L = &p.mutex
	if step := min(max(size/partsPerFile, minPart), maxPart); ranged && size > step {
		p.parts = nil
		for start := int64(0); start < size; start += step {
			p.parts = append(p.parts, part{start: start, size: min(step, size-start)})
		}
	}
	resumable := ranged && size >= resumableSize
	var records []byte
	if resumable {
		records, _ = os.ReadFile(path + progressSuffix) // without it, the download starts over
	}
	if len(records) > 0 {
		if p.data, err = os.OpenFile(path, os.O_RDWR, 0); err == nil {
			p.resume(records)
		}
	}
	if p.data == nil {
		if p.data, err = create(path); err != nil {
			return nil, err
		}
	}
	if resumable {
		if p.progress, err = os.OpenFile(path+progressSuffix, os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
			_ = p.data.Close() // the first error is the one to report
			return nil, err
		}
	}
	return p, nil
}

// create replaces rather than truncates, since a file left on its way into the store is read-only.
func create(path string) (*os.File, error) {
	const flags = os.O_RDWR | os.O_CREATE | os.O_EXCL
	file, err := os.OpenFile(path, flags, 0o600)
	if !errors.Is(err, fs.ErrExist) {
		return file, err
	}
	if err := discard(path); err != nil {
		return nil, err
	}
	return os.OpenFile(path, flags, 0o600)
}

func discard(path string) error {
	if err := os.RemoveAll(path + progressSuffix); err != nil {
		return err
	}
	return os.RemoveAll(path)
}

func (p *partial) resume(records []byte) {
	for i := range min(len(p.parts), len(records)/recordSize) {
		record, part := records[i*recordSize:], &p.parts[i]
		done, crc := int64(binary.BigEndian.Uint64(record)&math.MaxInt64), binary.BigEndian.Uint32(record[8:])
		found := crc32.NewIEEE()
		n, err := io.Copy(found, io.NewSectionReader(p.data, part.start, min(done, part.size)))
		if err == nil && n == done && found.Sum32() == crc {
			part.done, part.crc = done, crc
		}
	}
}

// write adds bytes to a part.
func (p *partial) write(i int, bytes []byte) error {
	part := &p.parts[i]
	p.writing.Lock()
	_, err := p.data.WriteAt(bytes, part.start+part.done)
	p.writing.Unlock()
	if err != nil {
		return err
	}
	p.mutex.Lock()
	part.done += int64(len(bytes))
	if i <= p.front {
		p.grown.Broadcast()
	}
	p.mutex.Unlock()
	if p.progress == nil {
		return nil
	}
	part.crc = crc32.Update(part.crc, crc32.IEEETable, bytes)
	var record [recordSize]byte
	binary.BigEndian.PutUint64(record[:], uint64(part.done))
	binary.BigEndian.PutUint32(record[8:], part.crc)
	_, err = p.progress.WriteAt(record[:], int64(i)*recordSize)
	return err
}

// ReadAt waits for the bytes to arrive.
func (p *partial) ReadAt(into []byte, offset int64) (int, error) {
	gap := p.await(offset + int64(len(into)))
	if gap < 0 {
		return 0, errAbandoned
	}
	n, err := p.data.ReadAt(into[:max(0, min(gap-offset, int64(len(into))))], offset)
	if err == nil && n < len(into) {
		err = io.EOF
	}
	return n, err
}

// await waits until the file has no gap before offset, or will get no more. It returns where the
// first gap is, or -1 if the download failed.
func (p *partial) await(offset int64) int64 {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for !p.failed {
		for p.front < len(p.parts)-1 && p.parts[p.front].done == p.parts[p.front].size {
			p.front++
		}
		if gap := p.parts[p.front].start + p.parts[p.front].done; gap >= offset || p.finished {
			return gap
		}
		p.grown.Wait()
	}
	return -1
}

// flushAsItGrows lets the disk work during the download, where the store would make the job wait for it after.
func (p *partial) flushAsItGrows() error {
	for next := int64(flushEvery); ; {
		gap := p.await(next)
		if gap < next {
			return nil
		}
		if err := p.data.Sync(); err != nil {
			return err
		}
		next = gap + flushEvery
	}
}

// finish tells those who await that nothing more will be written.
func (p *partial) finish(err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.finished, p.failed = true, err != nil
	p.grown.Broadcast()
}

func (p *partial) written() (total int64) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for i := range p.parts {
		total += p.parts[i].done
	}
	return total
}

func (p *partial) close() error {
	if p.progress == nil {
		return p.data.Close()
	}
	return errors.Join(p.data.Close(), p.progress.Close())
}

func (p *partial) forgetProgress() error {
	if p.progress == nil {
		return nil
	}
	return os.Remove(p.progress.Name())
}
