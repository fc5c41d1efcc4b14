//go:build real

package e2e

import (
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/spec/secret"
)

func TestRealSSHLastLinesHoldNoLoginOfTheHosts(t *testing.T) {
	t.Parallel()
	l, password := newLaptop(t), rand.Text()
	netrc := l.workstation.write(l.workstation.outside("hosts.netrc"), "machine host login me password "+password)
	l.workstation.setenv("NETRC", netrc)
	l.workstation.exits(1, "run", "--name", "job", "--", "sh", "-c", `echo refused $(cut -d' ' -f6 "$NETRC"); false`)
	assert.Contains(t, l.exits(1, "wait", "job", "--on", "workstation").stderr, "refused "+secret.Withheld)
}
