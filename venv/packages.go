package venv

// HasPackages reports whether the job will see any package besides its own and the standard library.
func (p Plan) HasPackages() bool { return p.installs() || p.Python.Base != nil }
