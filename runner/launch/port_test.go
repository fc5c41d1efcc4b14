package launch

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAReservedPortIsFreeForTheTrainerButNotForAnotherJob(t *testing.T) {
	port, release, err := ReservePort()
	require.NoError(t, err)
	_, err = reserve(port)
	assert.Error(t, err, "reserved and not yet bound")

	trainer, err := net.Listen("tcp", loopbackAddress(port))
	require.NoError(t, err)
	release()
	_, err = reserve(port)
	assert.Error(t, err, "released but still bound")

	require.NoError(t, trainer.Close())
	release, err = reserve(port)
	require.NoError(t, err)
	release()
}
