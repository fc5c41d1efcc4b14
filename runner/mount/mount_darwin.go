package mount

import (
	"errors"
	"os"
	"os/exec"
)

func mountAll(request) ([]*os.File, error) { return nil, errors.New("macOS has no private mounts") }

// Enter is never reached here, where no namespace starts.
func (n *Namespace) Enter(*exec.Cmd) {}
