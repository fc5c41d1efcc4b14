// Package sshtest runs a real sshd on loopback, behind a link that can be slowed and cut.
package sshtest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Name is the server's name in the configuration of the ssh in Server.Bin.
const Name = "workstation"

// Server gives each connection an sshd of its own, as inetd would.
type Server struct {
	// Bin holds an ssh that reads Config, and none of the user's files.
	Bin, Config string
	// Delay is added to each direction, in nanoseconds.
	Delay atomic.Int64
	// CutAfter, unless 0, breaks the link once so many more bytes have crossed it.
	CutAfter atomic.Int64
	// Received counts the bytes that clients have sent, and Connections their connections.
	Received, Connections atomic.Int64

	dir, sshd string
	listener  net.Listener
	running   sync.WaitGroup
	open      sync.Map
}

// Start keeps its files in dir, which it makes. A login runs as this user, with only the variables in environ.
func Start(dir string, environ []string) (s *Server, err error) {
	s = &Server{dir: dir, Bin: filepath.Join(dir, "bin"), Config: filepath.Join(dir, "config"), sshd: "/usr/sbin/sshd"}
	ssh, err := exec.LookPath("ssh")
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.Bin, 0o700); err != nil {
		return nil, err
	}
	// Root's sshd insists on this folder, which only its service would make.
	if os.Getuid() == 0 {
		if err := os.MkdirAll("/run/sshd", 0o755); err != nil {
			return nil, err
		}
	}
	for _, key := range []string{"host", "user"} {
		if said, err := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(dir, key)).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("ssh-keygen: %w: %s", err, said)
		}
	}
	hostKey, err := os.ReadFile(filepath.Join(dir, "host.pub"))
	if err != nil {
		return nil, err
	}
	if s.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	login := "#!/bin/sh\nexec env -i"
	for _, entry := range environ {
		login += " '" + strings.ReplaceAll(entry, "'", `'\''`) + "'"
	}
	for name, text := range map[string]string{
		"login":       login + ` sh -c "cd; $SSH_ORIGINAL_COMMAND"`,
		"bin/ssh":     fmt.Sprintf("#!/bin/sh\nexec %s -F %s \"$@\"\n", ssh, s.Config),
		"known_hosts": Name + " " + string(hostKey),
		"sshd_config": fmt.Sprintf("HostKey %s/host\nAuthorizedKeysFile %[1]s/user.pub\nForceCommand %[1]s/login\nSetEnv HOME=%[1]s\n"+
			"StrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n", dir),
		"config": fmt.Sprintf("HostName 127.0.0.1\nPort %d\nHostKeyAlias %s\nUserKnownHostsFile %s/known_hosts\nIdentityFile %[3]s/user\n"+
			"IdentitiesOnly yes\nStrictHostKeyChecking yes\nBatchMode yes\n", s.listener.Addr().(*net.TCPAddr).Port, Name, dir),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700))
	}
	s.running.Go(s.accept)
	return s, err
}

// Close returns once every sshd has gone.
func (s *Server) Close() {
	_ = s.listener.Close() // it may be closed already
	s.Cut()
	s.running.Wait()
}

// Cut breaks every connection that is open.
func (s *Server) Cut() {
	for client := range s.open.Range {
		_ = client.(net.Conn).Close()
	}
}

func (s *Server) accept() {
	for client, err := s.listener.Accept(); err == nil; client, err = s.listener.Accept() {
		s.Connections.Add(1)
		s.open.Store(client, true)
		s.running.Go(func() {
			defer s.open.Delete(client)
			defer client.Close()
			s.serve(client)
		})
	}
}

func (s *Server) serve(client net.Conn) {
	sshd := exec.Command(s.sshd, "-i", "-f", filepath.Join(s.dir, "sshd_config"), "-E", filepath.Join(s.dir, "sshd.log"))
	input, inErr := sshd.StdinPipe()
	output, outErr := sshd.StdoutPipe()
	if errors.Join(inErr, outErr) != nil || sshd.Start() != nil {
		return // the client reports a closed connection
	}
	var directions sync.WaitGroup
	directions.Go(func() { s.relay(input, client, &s.Received) })
	directions.Go(func() { s.relay(client, output, new(atomic.Int64)) })
	directions.Wait()
	_ = sshd.Wait() // a cut connection is a failure to it
}

// relay copies one direction, and closes both of its ends when either has ended.
func (s *Server) relay(to io.WriteCloser, from io.ReadCloser, count *atomic.Int64) {
	type packet struct {
		data []byte
		due  time.Time
	}
	underWay := make(chan packet, 256)
	go func() {
		defer close(underWay)
		for {
			data := make([]byte, 64<<10)
			n, err := from.Read(data)
			if err != nil {
				return
			}
			underWay <- packet{data[:n], time.Now().Add(time.Duration(s.Delay.Load()))}
		}
	}()
	for p := range underWay {
		time.Sleep(time.Until(p.due))
		count.Add(int64(len(p.data)))
		if s.cutsBefore(len(p.data)) {
			s.Cut()
		}
		if _, err := to.Write(p.data); err != nil {
			_ = from.Close()
		}
	}
	_ = to.Close()
}

func (s *Server) cutsBefore(size int) bool {
	for {
		left := s.CutAfter.Load()
		if s.CutAfter.CompareAndSwap(left, max(0, left-int64(size))) {
			return left > 0 && left <= int64(size)
		}
	}
}
