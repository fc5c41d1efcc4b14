package archive

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/initializer"
	"handcar/runner/outputs"
	"handcar/runner/prepare"
	"handcar/runner/provenance"
	"handcar/runner/scrub"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// Members and folders of an archive, besides a folder for each part.
const (
	jobMember     = "job.json"
	metricsMember = "metrics.jsonl"
	listsFolder   = "lists"
	logsFolder    = "logs"
	outputsFolder = "outputs"
)

// archiveRecord is an archive's job.json.
type archiveRecord struct {
	Job store.Job `json:"job"`
	store.Submission
	Events []store.Event `json:"events"`
}

// namedPoint is a line of an archive's metrics.jsonl.
type namedPoint struct {
	Name string `json:"name"`
	store.Point
}

// ExportOptions says what to add to an archive, and how to fetch its wheels.
type ExportOptions struct {
	Outputs bool
	// Environ is the shell's, for its credentials.
	Environ []string
	// Log is told of each wheel that is fetched.
	Log io.Writer
}

// Exported sums up an archive.
type Exported struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// Notices says what is left out or masked.
	Notices []string `json:"notices"`
}

// exporter gathers an archive's members.
type exporter struct {
	*store.Store
	archiveRecord
	pinned   provenance.Pins
	scrubber *scrub.Scrubber
	members  []Member
	notices  []string
	// leftOut and masked name members that held credentials.
	leftOut, masked []string
}

// Export writes a finished job, and all that a rerun needs, as an archive without credentials.
func Export(ctx context.Context, r *store.Store, job store.Job, options ExportOptions, to io.Writer) (Exported, error) {
	release, err := r.Home.HoldFiles()
	if err != nil {
		return Exported{}, err
	}
	defer release()
	e := &exporter{Store: r, archiveRecord: archiveRecord{Job: job}, notices: []string{}}
	if err := e.gather(ctx, options); err != nil {
		if errors.Is(err, files.ErrMissing) {
			err = fmt.Errorf("%w; `handcar rerun --prepare-only %s` fetches again what its sources still have", err, job.ID)
		}
		return Exported{}, err
	}
	header, err := Write(to, e.members)
	if errors.Is(err, files.ErrCorrupt) {
		err = fmt.Errorf("the stored copy of %w; run `handcar doctor`", err)
	}
	return Exported{header.Files, header.Bytes, e.notices}, err
}

func (e *exporter) gather(ctx context.Context, options ExportOptions) (err error) {
	job := e.Job
	if !job.Status.Finished() {
		return spec.Invalid("job %s is %s, and only a finished job can be exported; `handcar wait` for it, or stop it", job.Name, job.Status)
	}
	if e.pinned, err = provenance.Of(job); err != nil {
		return err
	}
	if e.pinned.Code.Tree == (files.Content{}) {
		return spec.Invalid("the code of job %s was too large to record, so there is none to export; run it with a smaller --project", job.Name)
	}
	config, err := prepare.ReadRunConfig(e.Home.Job(job.ID))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := e.learnCredentials(config, options.Environ); err != nil {
		return err
	}
	if record := e.pinned.Environment; record != nil && record.Lock != (files.Content{}) {
		tree, err := venv.At(string(e.Home), e.Files).Wheels(ctx, *record, config.Venv.Environ(prepare.RefreshEnviron(slices.Concat(options.Environ, config.Environ), options.Environ)), options.Log)
		if err != nil {
			return err
		}
		e.addStored(listMember(provenance.PartEnvironment), files.File{Content: record.Kept})
		for _, file := range tree {
			if file.Content != record.Kept {
				e.addStored(provenance.PartEnvironment+"/"+file.Path, file)
			}
		}
	}
	if err := cmp.Or(e.addTrees(), e.addLogs(), e.addMetrics()); err != nil {
		return err
	}
	if options.Outputs {
		if err := e.addOutputs(); err != nil {
			return err
		}
	}
	return e.addRecord()
}

func listMember(part string) string { return listsFolder + "/" + part + ".json" }

func (e *exporter) addStored(name string, file files.File) {
	sum := file.SHA256
	e.members = append(e.members, Member{
		Name: name, Size: file.Size, SHA256: sum, Executable: file.Executable,
		WriteTo: func(to io.Writer) error { return copyFile(to, e.Files.Path(sum)) },
	})
}

func copyFile(to io.Writer, path string) error {
	return reading(path, func(file io.Reader) error {
		_, err := io.Copy(to, file)
		return err
	})
}

func reading(path string, use func(io.Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

// addTrees also makes the record refer to each part as it travels.
func (e *exporter) addTrees() error {
	lists := provenance.Lists(e.Job, e.pinned)
	delete(lists, provenance.PartEnvironment)
	fetches := e.pinned.Fetches()
	for _, part := range slices.Sorted(maps.Keys(lists)) {
		list, withheld := lists[part], len(e.leftOut)+len(e.masked)
		tree, err := e.addTree(part, list)
		if err == nil && len(e.leftOut)+len(e.masked) > withheld {
			list, err = e.Files.AddTree(tree)
		}
		if err != nil {
			return fmt.Errorf("the %s files: %w", part, err)
		}
		e.addStored(listMember(part), files.File{Content: list})
		switch code := &e.pinned.Code; {
		case list == lists[part]:
		case part == provenance.PartCode:
			code.Tree, code.Bytes = list, tree.Size()
		case part == provenance.PartSeeded:
			e.Job.Seeded = list
		default:
			fetches[part].Tree, fetches[part].Files, fetches[part].Bytes = list, len(tree), tree.Size()
		}
	}
	return nil
}

func (e *exporter) addTree(part string, list files.Content) (kept files.Tree, err error) {
	tree, err := e.Files.Tree(list)
	if err != nil {
		return nil, err
	}
	kept, e.members = tree[:0], slices.Grow(e.members, len(tree)+len(tree)/8)
	for _, file := range tree {
		name := part + "/" + file.Path
		if file.Symlink != "" || file.IsFolder() {
			kept = append(kept, file)
			continue
		}
		if !e.Files.Has(file.Content) {
			return nil, fmt.Errorf("%s: %w", file.Path, files.ErrMissing)
		}
		// Masking a word of a dataset or a model would change results, so those go by their names alone.
		searched := part == provenance.PartCode || part == provenance.PartSeeded
		masked, travels, err := e.vet(name, e.Files.Path(file.SHA256), file.Size, searched)
		if err == nil && masked != nil {
			file.Content, err = e.Files.Add(bytes.NewReader(masked))
		}
		if err != nil {
			return nil, err
		}
		if travels {
			kept = append(kept, file)
			e.addStored(name, file)
		}
	}
	return kept, nil
}

func (e *exporter) addLogs() error {
	for _, step := range e.Job.Steps {
		log := e.Home.Job(e.Job.ID).Log(step.Name)
		member, err := Generated(logsFolder+"/"+filepath.Base(log), func(to io.Writer) error {
			return reading(log, func(file io.Reader) error { return e.scrubber.CopyLog(to, file) })
		})
		if err == nil {
			e.members = append(e.members, member)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (e *exporter) addMetrics() error {
	member, err := Generated(metricsMember, func(to io.Writer) error {
		encoder := json.NewEncoder(to)
		return e.EachRun(e.Job, func(run store.History) (err error) {
			for _, point := range run.Points {
				err = cmp.Or(err, encoder.Encode(namedPoint{run.Name, point}))
			}
			return err
		})
	})
	e.members = append(e.members, member)
	return err
}

func (e *exporter) addOutputs() error {
	written, err := outputs.Of(e.Home, e.Job)
	if err != nil {
		return err
	}
	for _, file := range written {
		location, err := filepath.EvalSymlinks(file.Location)
		if err != nil {
			return err
		}
		info, err := os.Stat(location)
		if err != nil {
			return err
		}
		member := Member{Name: outputsFolder + "/" + file.Path, Size: info.Size(), WriteTo: func(to io.Writer) error { return copyFile(to, location) }}
		masked, travels, err := e.vet(member.Name, location, info.Size(), true)
		if err != nil {
			return err
		}
		if masked != nil {
			member = Bytes(member.Name, masked)
		}
		if member.Modified, member.Executable = info.ModTime(), info.Mode()&0o100 != 0; travels {
			e.members = append(e.members, member)
		}
	}
	return nil
}

// addRecord comes last, when all that differs is known, and puts the record first.
func (e *exporter) addRecord() (err error) {
	if e.Submission, err = e.Store.Submission(e.Job); err != nil {
		return err
	}
	if e.Events, err = e.Store.Events(e.Job); err != nil {
		return err
	}
	if e.pinned.Code.InPlace {
		e.pinned.Code.InPlace = false
		e.notice("the job ran in place, and only its code was exported: ignored and large files are missing")
	}
	for _, record := range []**initializer.Record{&e.pinned.Dataset, &e.pinned.Model} {
		if *record != nil && (*record).Path != "" {
			e.notice((*record).Path + " was used in place and was not exported; copy it yourself, and name the copy to `handcar rerun`")
			*record = nil
		}
	}
	e.noticeFiles("left out of the export, since they hold credentials: ", e.leftOut)
	e.noticeFiles("exported with "+spec.Withheld+" in place of a credential: ", e.masked)
	if e.Job.Provenance, err = e.pinned.Encode(); err != nil {
		return err
	}
	var text bytes.Buffer
	public, err := e.scrubber.JSON(e.archiveRecord)
	if err = cmp.Or(err, json.Indent(&text, append(public, '\n'), "", "  ")); err == nil && text.Len() > largestRecord {
		err = fmt.Errorf("the record of job %s is over 16 MiB, which no import would take", e.Job.Name)
	}
	e.members = slices.Insert(e.members, 0, Bytes(jobMember, text.Bytes()))
	return err
}

func (e *exporter) notice(message string) {
	e.notices = append(e.notices, message)
	e.Events = append(e.Events, store.Event{Time: store.Now(), Reason: store.EventNotExported, Message: message})
}

// noticeFiles keeps outputs out of the job's history, since a rerun does not depend on them.
func (e *exporter) noticeFiles(opening string, names []string) {
	isOutput := func(name string) bool { return strings.HasPrefix(name, outputsFolder+"/") }
	if inputs := slices.DeleteFunc(slices.Clone(names), isOutput); len(inputs) > 0 {
		e.notice(opening + spec.Some(inputs))
	}
	if written := slices.DeleteFunc(names, func(name string) bool { return !isOutput(name) }); len(written) > 0 {
		e.notices = append(e.notices, opening+spec.Some(written))
	}
}
