package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"handcar/runner/provenance"
	"handcar/runner/scrub"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// ExportOptions says what to add to an archive, and what to do with files that seem to hold a credential.
type ExportOptions struct {
	Outputs bool
	// Data adds the project's git-ignored and large files, and the inputs that are over the budget or shared.
	Data bool
	// Keep and Mask name files or folders of the archive. Those of Keep travel as they are. In those of
	// Mask a credential is withheld even where that may change what a rerun does.
	Keep, Mask []string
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
	ExportOptions
	archiveRecord
	pinned  provenance.Pins
	parts   []*part
	members []Member
	notices []string

	scrubber scrub.Scrubber
	// findings has the members that hold a credential, and opaque those that could not be unpacked.
	findings map[string]finding
	opaque   []string
	// usedPaths has those of Keep and Mask that named something.
	usedPaths map[string]bool
}

// Export writes a finished job, and all that a rerun needs, as an archive without credentials. It writes
// nothing before all of it has been searched.
func Export(ctx context.Context, s *store.Store, job store.Job, options ExportOptions, to io.Writer) (Exported, error) {
	release, err := s.Home.HoldFiles()
	if err != nil {
		return Exported{}, err
	}
	defer release()
	e, err := gatherJob(ctx, s, job, options)
	if err != nil {
		return Exported{}, err
	}
	return writeExport(to, e.members, e.notices)
}

func gatherJob(ctx context.Context, s *store.Store, job store.Job, options ExportOptions) (*exporter, error) {
	if !job.Status.Finished() {
		return nil, spec.Invalid("job %s is %s, and only a finished job can be exported; `handcar wait` for it, or stop it", job.Name, job.Status)
	}
	options.Keep, options.Mask = cleaned(options.Keep), cleaned(options.Mask)
	e := &exporter{
		Store: s, ExportOptions: options, archiveRecord: archiveRecord{Job: job},
		notices: []string{}, findings: map[string]finding{}, usedPaths: map[string]bool{},
	}
	err := e.gather(ctx)
	if errors.Is(err, files.ErrMissing) {
		err = fmt.Errorf("%w; `handcar rerun --prepare-only %s` fetches again what its sources still have", err, job.ID)
	}
	return e, err
}

func writeExport(to io.Writer, members []Member, notices []string) (Exported, error) {
	header, err := Write(to, members)
	if errors.Is(err, files.ErrCorrupt) {
		err = fmt.Errorf("the stored copy of %w; run `handcar doctor`", err)
	}
	return Exported{header.Files, header.Bytes, notices}, err
}

func cleaned(paths []string) []string {
	paths = slices.Clone(paths)
	for i := range paths {
		paths[i] = path.Clean(paths[i])
	}
	return paths
}

func (e *exporter) gather(ctx context.Context) (err error) {
	if e.pinned, err = provenance.Of(e.Job); err != nil {
		return err
	}
	if e.pinned.Code.Tree == (files.Content{}) {
		return spec.Invalid("the code of job %s was too large to record, so there is none to export; run it with a smaller --project", e.Job.Name)
	}
	if e.Events, err = e.Store.Events(e.Job); err != nil {
		return err
	}
	e.scrubber.LearnUser(e.Environ)
	if err := e.scrubber.LearnJob(e.Home, e.Job); err != nil {
		return err
	}
	if err := e.chooseParts(); err != nil {
		return err
	}
	// Inputs come first, so that a key which the code names is known when a log prints it alone.
	for _, step := range []func(context.Context) error{e.screenInputs, e.addOutputs} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if err := e.checkFindings(); err != nil {
		return err
	}
	if err := e.addEnvironment(ctx); err != nil {
		return err
	}
	for _, step := range []func() error{e.addParts, e.addLogs, e.addMetrics, e.addRecord} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// noticeForRerun tells the user, and puts the message into the job's history, from where a rerun repeats it.
func (e *exporter) noticeForRerun(message string) {
	e.notices = append(e.notices, message)
	e.Events = append(e.Events, store.Event{Time: store.Now(), Reason: store.EventNotExported, Message: message})
}
