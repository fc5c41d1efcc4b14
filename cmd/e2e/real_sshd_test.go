//go:build real

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"handcar/runner/ssh/sshtest"
)

const onWorkstation = "--on=" + sshtest.Name

// laptop is a user who has a login on a workstation. Both are sandboxes.
type laptop struct {
	backendUser
	workstation *sandbox
	server      *sshtest.Server
}

// newLaptop gives the workstation's login the variables that its sandbox has once setUp has run.
func newLaptop(t *testing.T, setUp ...func(workstation *sandbox)) laptop {
	l := laptop{backendUser: backendUser{newSandbox(t), []string{onWorkstation}}, workstation: newSandbox(t)}
	for _, change := range setUp {
		change(l.workstation)
	}
	var err error
	l.server, err = sshtest.Start(l.outside("ssh"), l.workstation.env)
	require.NoError(t, err)
	t.Cleanup(l.server.Close)
	l.prependPath(l.server.Bin)
	return l
}
