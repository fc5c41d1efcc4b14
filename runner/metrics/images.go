package metrics

import (
	"path/filepath"
	"time"

	"handcar/runner/metrics/source"
	"handcar/spec/secret"
	"handcar/store"
	"handcar/store/files"
)

const maxImages = 100_000

// Image implements source.Sink.
func (f *loggerFile) Image(run source.Run, image store.Image) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.imageCount++; f.imageCount > maxImages || image.Name == "" || len(image.Name) > maxNameLength {
		return
	}
	if image.Time == 0 {
		image.Time = store.Now()
	}
	image.Run = filepath.Base(run.Path)
	for _, text := range []*string{&image.Name, &image.Caption, &image.Run} {
		*text = publicText(f.config.Credentials, *text)
	}
	image.Attempt, f.fresh = f.config.Job.Attempt, true
	f.images = append(f.images, image)
}

// ImagesInOutputs lists the images that an imported job logged, in such of its loggers' files as came
// with it. Their files are named from dir, which may yet move.
func ImagesInOutputs(dir store.JobDir, job store.Job) []store.Image {
	c := &Collector{config: Config{
		Job: job, Folders: []Folder{{Path: dir.Output()}}, Start: Start{job.CreatedAt, time.Unix(0, 0)}, Credentials: &secret.Set{},
	}}
	c.findLoggerFiles()
	for _, file := range c.loggers.open {
		for more := file.format.HasImages; more; {
			more = file.read(onlyImages{file}, true)
		}
	}
	for i := range c.images {
		c.images[i].File, _ = files.Within(string(dir), c.images[i].File) // all were found there
	}
	return c.images
}

type onlyImages struct{ source.Sink }

func (onlyImages) Scalar(source.Run, []byte, store.Point)    {}
func (onlyImages) Hyperparameter(source.Run, string, string) {}
