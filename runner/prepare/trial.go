package prepare

import (
	"errors"
	"fmt"

	"handcar/spec"
	"handcar/store"
)

// NextTrial is a trial that a sweep submits after its first ones. Its manifest comes from the sweep's template,
// and all else from the parent, as a rerun's does. A backend refuses it with runner.ErrTrialTaken if the
// number has been given out, and with runner.ErrSweepStopped if the sweep has ended.
type NextTrial struct {
	Number int
	Point  spec.Point
}

func (p *parentJob) takeTemplate(s *store.Store) (err error) {
	if p.config.SweepTemplate == nil {
		return fmt.Errorf("job %s does not hold its sweep's template", p.Parent.Name)
	}
	runtime := p.manifest.Spec.RuntimeRef
	if p.manifest, err = spec.LaterTrial(p.config.SweepTemplate, p.Next.Number, p.Next.Point); err != nil {
		return err
	}
	p.manifest.Spec.RuntimeRef = runtime // with the kind that was found at submit
	switch _, err := s.Job(spec.ID{Namespace: p.Parent.Namespace, Name: p.manifest.Name}); {
	case err == nil: // another job has taken the name, which is no reason to end the sweep
		p.manifest.Name, p.manifest.ObjectMeta.GenerateName = "", p.manifest.Name
	case !errors.Is(err, store.ErrNotFound):
		return err
	}
	return nil
}
