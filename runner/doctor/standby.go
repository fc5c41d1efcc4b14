package doctor

import (
	"fmt"
	"time"

	"handcar/runner/host"
	"handcar/runner/standby"
	"handcar/store"
)

// interpreters lists those that wait with a script's imports done, and says why the last could not.
func interpreters(r *store.Store) (findings []Finding) {
	add := func(format string, args ...any) {
		findings = append(findings, Finding{"import-ahead", OK, fmt.Sprintf(format, args...), ""})
	}
	for _, entry := range standby.List(r.Home) {
		state, purpose := "importing", "job "+entry.Job.String()
		if entry.Ready {
			state = "waiting"
		}
		if entry.IsForNextRun() {
			purpose = "the next run"
		}
		add("%s for %s of %s, under process %d, until %s", state, purpose, entry.Script, entry.PID, entry.Until.Local().Format(time.TimeOnly))
	}
	if declined := standby.LastDeclined(r.Home); declined.Why != "" {
		add("%s starts cold: %s", declined.Script, declined.Why)
	}
	if config, err := host.Read(r.Reader); err == nil && config.NoImportAhead {
		add("off, as configured")
	} else if len(findings) == 0 {
		add("no interpreter is waiting")
	}
	return findings
}
