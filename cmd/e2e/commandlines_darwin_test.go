package e2e

// everyCommandLine is what any user of the machine can see of its processes.
func everyCommandLine(s *sandbox) string {
	return s.finish(s.program("ps", "-A", "-ww", "-o", "args")).stdout
}
