package store

import (
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"handcar/store/files"
)

// Image is a picture that a job gave to a logger. Its bytes stay in the logger's file, among the job's outputs.
type Image struct {
	// ID is for ReadImage.
	ID int64 `json:"id"`
	// Name is the tag that the script gave. Several images may share a name and a step.
	Name string `json:"name"`
	// Run tells apart the runs of one job.
	Run     string `json:"run"`
	Step    int64  `json:"step"`
	Time    Time   `json:"time"`
	Attempt int    `json:"attempt"`
	Caption string `json:"caption,omitempty"`
	Extent  `json:"-"`
}

// Extent is a stretch of a file. Checksum is its CRC-32 (IEEE), which shows that it has not changed since.
type Extent struct {
	File        string
	Start, Size int64
	Checksum    uint32
}

// AddImages records where the job's images lie.
func (tx *Tx) AddImages(job Job, images []Image) error {
	for _, image := range images {
		if rel, inside := files.Within(string(tx.Home.Job(job.ID)), image.File); inside {
			image.File = rel
		}
		if _, err := tx.exec(`
			INSERT INTO images (job_id, attempt, name, run, step, time, caption, file, start, size, checksum) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			job.Serial, image.Attempt, image.Name, image.Run, image.Step, image.Time, image.Caption, image.File, image.Start, image.Size, image.Checksum,
		); err != nil {
			return err
		}
	}
	return nil
}

// DropImages forgets the images of one attempt.
func (tx *Tx) DropImages(job Job, attempt int) error {
	_, err := tx.exec(`DELETE FROM images WHERE job_id = ? AND attempt = ?`, job.Serial, attempt)
	return err
}

// ImageNames lists, sorted, the names under which the job logged images.
func (r Reader) ImageNames(job Job) ([]string, error) {
	return collect(r, whole[string], `SELECT DISTINCT name FROM images WHERE job_id = ? ORDER BY name`, job.Serial)
}

// Images lists the job's images of one name, or with "" all of them, by name and then as they were logged.
func (r Reader) Images(job Job, name string) ([]Image, error) {
	return collect(r, func(i *Image) []any { return []any{&i.ID, &i.Name, &i.Run, &i.Step, &i.Time, &i.Attempt, &i.Caption} },
		`SELECT id, name, run, step, time, attempt, caption FROM images WHERE job_id = ? AND ? IN ('', name) ORDER BY name, id`, job.Serial, name)
}

// ReadImage returns the bytes that the job logged as an image, which need not be one. It returns
// ErrNotFound also if their file has since been removed or changed.
func (r Reader) ReadImage(job Job, id int64) ([]byte, error) {
	var at Extent
	err := r.sql.QueryRow(`SELECT file, start, size, checksum FROM images WHERE job_id = ? AND id = ?`, job.Serial, id).
		Scan(&at.File, &at.Start, &at.Size, &at.Checksum)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, fmt.Errorf("image %d %w in job %s", id, ErrNotFound, job.Name)
	}
	if err != nil {
		return nil, err
	}
	if !filepath.IsAbs(at.File) {
		at.File = filepath.Join(string(r.Home.Job(job.ID)), at.File)
	}
	gone := fmt.Errorf("image %w: %s has been removed or changed since job %s logged it", ErrNotFound, filepath.Base(at.File), job.Name)
	file, err := os.OpenFile(at.File, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a pipe in its place must not block
	if errors.Is(err, os.ErrNotExist) {
		return nil, gone
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.NewSectionReader(file, at.Start, at.Size))
	if err == nil && crc32.ChecksumIEEE(data) != at.Checksum {
		return nil, gone
	}
	return data, err
}
