package e2e

import (
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePageRefusesAPortThatItCannotHave(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for port, why := range map[string]string{strconv.Itoa(taken.Addr().(*net.TCPAddr).Port): "is in use", "70000": "is not a port"} {
		refused := s.exits(2, "ui", "--port", port)
		assert.Contains(t, refused.stderr, "--port "+port+" "+why)
		assert.Empty(t, refused.stdout)
	}
}
