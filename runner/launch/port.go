package launch

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

// Ports lie below the range from which Linux and macOS serve outgoing connections, and below
// torchrun's defaults, so nothing takes one by chance before the trainer binds it.
const (
	firstPort = 20000
	portCount = 9000
)

// ReservePort returns a free loopback TCP port that no other Handcar job gets until release is
// called or this process ends. The reservation is the UDP port of the same number, which holds
// across users, leaves nothing behind, and is not in the trainer's way.
func ReservePort() (port int, release func(), err error) {
	start := rand.IntN(portCount)
	for i := range portCount {
		port = firstPort + (start+i)%portCount
		if release, err = reserve(port); err == nil {
			return port, release, nil
		}
	}
	return 0, nil, fmt.Errorf("no free loopback port from %d to %d: %w", firstPort, firstPort+portCount-1, err)
}

func reserve(port int) (release func(), err error) {
	reservation, err := net.ListenPacket("udp4", loopbackAddress(port))
	if err != nil {
		return nil, err
	}
	probe, err := net.Listen("tcp4", loopbackAddress(port))
	if err != nil {
		reservation.Close()
		return nil, err
	}
	probe.Close()
	return func() { reservation.Close() }, nil
}

func loopbackAddress(port int) string { return loopback + ":" + strconv.Itoa(port) }

// master is the address at which the job's processes meet.
func (p *planner) master() string { return cmp.Or(p.site.Master, loopback) }

func (p *planner) endpoint() string { return net.JoinHostPort(p.master(), strconv.Itoa(p.site.Port)) }

// keepOnLoopback sets the variables that choose a network interface, unless the nodes have hosts of their own.
func (p *planner) keepOnLoopback(m member, names ...string) {
	if p.master() != loopback {
		return
	}
	for _, name := range names {
		m.defaults[name] = loopbackInterface
	}
}
