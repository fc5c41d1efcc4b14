package archive

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"handcar/spec"
	"handcar/store"
)

// A sweep's archive begins with sweep.json. Each trial's members follow under trials/NUMBER/, as in its own
// archive, less the stored files that the trials before it last had under the same name. So the code, wheels,
// dataset and model travel once.
const (
	sweepMember  = "sweep.json"
	trialsFolder = "trials"
)

// sweepRecord is an archive's sweep.json.
type sweepRecord struct {
	Sweep spec.Sweep `json:"sweep"`
	// Ended and Failed are as in store.Progress.
	Ended  string `json:"ended,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Trials has their numbers, in the order in which they follow.
	Trials []int `json:"trials"`
}

func trialFolder(number int) string { return trialsFolder + "/" + strconv.Itoa(number) + "/" }

// ExportSweep writes a finished sweep, and the job that stands for each of its trials, as one archive.
func ExportSweep(ctx context.Context, s *store.Store, sweep store.Sweep, options ExportOptions, to io.Writer) (Exported, error) {
	trials, err := s.Trials(sweep)
	if err != nil {
		return Exported{}, err
	}
	if sweep.Growing() || slices.ContainsFunc(trials, func(t store.Trial) bool { return !t.Status.Finished() }) {
		return Exported{}, spec.Invalid("sweep %s has not finished; `handcar sweep rank --watch %[1]s` waits for it, and `handcar sweep stop %[1]s` ends it", sweep.Name)
	}
	release, err := s.Home.HoldFiles()
	if err != nil {
		return Exported{}, err
	}
	defer release()
	record, members, notices := sweepRecord{Sweep: sweep.Sweep, Ended: sweep.Ended, Failed: sweep.Failed}, []Member{{}}, []string{}
	written := map[string]string{}
	var redactor spec.Redactor
	for _, trial := range trials {
		job, err := s.Job(spec.ID{Namespace: sweep.Namespace, Name: trial.Name})
		if err != nil {
			return Exported{}, err
		}
		e, err := gatherJob(ctx, s, job, options)
		if err != nil {
			return Exported{}, fmt.Errorf("trial %s: %w", trial.Name, err)
		}
		for _, member := range e.members {
			if !isStored(member.Name) || written[member.Name] != member.SHA256 || member.SHA256 == "" {
				written[member.Name], member.Name = member.SHA256, trialFolder(trial.Number)+member.Name
				members = append(members, member)
			}
		}
		for _, notice := range e.notices {
			if !slices.Contains(notices, notice) {
				notices = append(notices, notice)
			}
		}
		record.Trials, redactor.Known = append(record.Trials, trial.Number), &e.scrubber.Set
	}
	if len(trials) == 0 {
		return Exported{}, fmt.Errorf("sweep %q %w", sweep.Name, store.ErrNotFound) // it was deleted meanwhile
	}
	text, err := redactor.JSON(record)
	if err != nil {
		return Exported{}, err
	}
	members[0] = Bytes(sweepMember, append(text, '\n'))
	return writeExport(to, members, notices)
}

// readSweepRecord names the sweep as id says.
func readSweepRecord(text []byte, id spec.ID) (*sweepRecord, error) {
	var record sweepRecord
	err := json.Unmarshal(text, &record)
	if err == nil {
		err = record.Sweep.Validate()
	}
	for i, number := range record.Trials {
		if number < 1 || number > record.Sweep.NumTrials || i > 0 && number <= record.Trials[i-1] {
			err = errors.New("its trials are not numbered in order")
		}
	}
	if err == nil && len(record.Trials) == 0 {
		err = errors.New("it has no trials")
	}
	if err != nil {
		return nil, spec.Invalid("its %s is not a sweep's record: %v", sweepMember, err)
	}
	record.Sweep.Namespace = id.Namespace
	return &record, record.Sweep.Rename(cmp.Or(id.Name, record.Sweep.Name))
}

// enrol labels a trial for the sweep's name here, in its submission too, so that a rerun can take its place.
func (a *importer) enrol(sweep string) (err error) {
	var job spec.Job
	var manifest spec.Manifest
	if err := errors.Join(json.Unmarshal(a.Spec, &job), json.Unmarshal(a.Manifest, &manifest)); err != nil {
		return err
	}
	for _, labels := range []map[string]string{a.Job.Labels, job.Labels, manifest.Labels} {
		if labels[spec.SweepLabel] == "" {
			return spec.Invalid("its job %s is no trial", a.id.Name)
		}
		labels[spec.SweepLabel] = sweep
	}
	if a.Spec, err = json.Marshal(job); err != nil {
		return err
	}
	a.Manifest, err = json.Marshal(&manifest)
	return err
}

func (r *sweepRecord) checkName(reader store.Reader) error {
	_, err := reader.Sweep(r.Sweep.ID)
	if err == nil {
		return spec.Invalid("the sweep name %q is taken in namespace %s; choose another with --name or -n", r.Sweep.Name, r.Sweep.Namespace)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// record makes the jobs, which are in the database by now, the sweep's trials.
func (r *sweepRecord) record(tx *store.Tx, jobs []*importer) error {
	sweep, err := tx.AddSweep(r.Sweep)
	if err != nil {
		return err
	}
	for i, trial := range jobs {
		if err := tx.AddTrial(sweep, trial.Job, r.Trials[i], nil); err != nil {
			return err
		}
	}
	sweep.Ended, sweep.Failed, sweep.Insisted = r.Ended, r.Failed, true
	if err := tx.SaveSweep(sweep); err != nil {
		return err
	}
	// A finished sweep needs no controller.
	sweep.Changes++
	_, err = tx.ClearChanges(sweep)
	return err
}
