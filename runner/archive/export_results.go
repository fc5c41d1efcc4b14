package archive

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"handcar/runner/outputs"
	"handcar/runner/scrub"
	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store"
)

func reading(path string, use func(io.Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

func copyFile(to io.Writer, path string) error {
	return reading(path, func(file io.Reader) error {
		_, err := io.Copy(to, file)
		return err
	})
}

func (e *exporter) copyMasked(to io.Writer, path string, atLeast secret.Certainty) (found bool, err error) {
	err = reading(path, func(file io.Reader) (err error) {
		found, err = e.scrubber.Copy(to, file, atLeast)
		return err
	})
	return found, err
}

// maskedMember returns a file as a member without its credentials, and whether it had any.
func (e *exporter) maskedMember(name, path string, atLeast secret.Certainty) (member Member, found bool, err error) {
	member, err = Generated(name, func(to io.Writer) (err error) {
		found, err = e.copyMasked(to, path, atLeast)
		return err
	})
	return member, found, err
}

func (e *exporter) addOutputs(ctx context.Context) error {
	if !e.Outputs {
		return nil
	}
	written, err := outputs.Of(e.Home, e.Job)
	if err != nil {
		return err
	}
	var candidates []candidate
	var doubts []string
	for _, file := range written {
		if file.Doubt != "" {
			doubts = append(doubts, fmt.Sprintf("%s (%s)", file.Path, file.Doubt))
			continue
		}
		output := scrub.File{Name: outputsFolder + "/" + file.Path, Location: file.Location}
		candidates = append(candidates, candidate{output, result, secret.IsFile(file.Path) || linksToCredentials(file.Location)})
	}
	if len(doubts) > 0 {
		e.notices = append(e.notices, "these outputs stay behind, since they may not be this job's: "+spec.Some(doubts))
	}
	if err := e.screen(ctx, candidates); err != nil {
		return err
	}
	for _, c := range candidates {
		found := e.findings[c.Name]
		if found.verdict == leftOut {
			continue
		}
		info, err := os.Stat(c.Location)
		if err != nil {
			return err
		}
		member := Member{Name: c.Name, Size: info.Size(), WriteTo: func(to io.Writer) error { return copyFile(to, c.Location) }}
		if found.verdict == masked {
			if member, _, err = e.maskedMember(c.Name, c.Location, found.AtLeast); err != nil {
				return err
			}
		}
		member.Modified, member.Executable = info.ModTime(), info.Mode()&0o100 != 0
		e.members = append(e.members, member)
	}
	return nil
}

func linksToCredentials(location string) bool {
	link, err := os.Readlink(location)
	if err != nil {
		return false
	}
	target, _ := filepath.EvalSymlinks(location) // the search reports a broken link
	return secret.IsFile(link) || secret.IsFile(target)
}

func (e *exporter) addLogs() error {
	for _, step := range e.Job.Steps {
		log := e.Home.Job(e.Job.ID).Log(step.Name)
		member, found, err := e.maskedMember(logsFolder+"/"+filepath.Base(log), log, secret.Possible)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		if e.members = append(e.members, member); found {
			e.findings[member.Name] = finding{Result: scrub.Result{Finding: "printed by the job"}, verdict: masked}
		}
	}
	return nil
}

func (e *exporter) addMetrics() error {
	job := e.Job // as the database knows it, before it is redacted
	member, err := Generated(metricsMember, func(to io.Writer) error {
		encoder := json.NewEncoder(to)
		return e.EachRun(job, func(run store.History) error {
			for _, point := range run.Points {
				if err := encoder.Encode(namedPoint{run.Name, point}); err != nil {
					return err
				}
			}
			return nil
		})
	})
	e.members = append(e.members, member)
	return err
}

// addRecord comes last, when all that differs is known, and puts the record first.
func (e *exporter) addRecord() (err error) {
	if e.Submission, err = e.Store.Submission(e.Job); err != nil {
		return err
	}
	if err := e.redactRecord(); err != nil {
		return err
	}
	e.noticeFindings()
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(e.archiveRecord); err != nil {
		return err
	}
	if text.Len() > largestRecord {
		return fmt.Errorf("the record of job %s is over 16 MiB, which no import would take", e.Job.Name)
	}
	e.members = slices.Insert(e.members, 0, Bytes(jobMember, text.Bytes()))
	return nil
}

// redactRecord goes over the record again, since more credentials are known now than at submit. It spares
// the paths that a rerun follows.
func (e *exporter) redactRecord() (err error) {
	redactor := spec.Redactor{Known: &e.scrubber.Set}
	script, seeded := e.Job.Script, e.Job.Seeded
	e.Job.Provenance = store.Provenance{}
	public, err := redactor.JSON(e.archiveRecord)
	if err != nil {
		return err
	}
	if bytes.Contains(public, []byte(secret.Withheld)) {
		e.findings[jobMember] = finding{Result: scrub.Result{Finding: "in the job's record"}, verdict: masked}
	}
	e.archiveRecord = archiveRecord{}
	if err := json.Unmarshal(public, &e.archiveRecord); err != nil {
		return err
	}
	pins, err := e.pinned.Encode()
	if err != nil {
		return err
	}
	if public, err = redactor.Provenance(pins); err != nil {
		return err
	}
	e.Job.Script, e.Job.Seeded = script, seeded
	return json.Unmarshal(public, &e.Job.Provenance)
}
