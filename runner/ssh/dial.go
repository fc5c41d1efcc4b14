package ssh

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"handcar/runner"
	"handcar/runner/logs"
	"handcar/runner/proc"
	"handcar/runner/rpc"
)

//go:embed bootstrap.sh
var bootstrap string

// What the far side says, each on a line of its own, before calls begin. Other lines come from login scripts.
const (
	saysFound   = "handcar-found"
	saysMissing = "handcar-missing"
	saysServing = "handcar-serving"
)

// sshFailed is the exit code of ssh when it, and not the remote command, has failed.
const sshFailed = 255

// sshProcess is a running ssh, whose pipes lead to the far side.
type sshProcess struct {
	*bufio.Reader
	io.WriteCloser
	cmd    *exec.Cmd
	stderr bytes.Buffer
}

// Close ends the far side's input, and so ssh too. It does not wait, since the network may be gone.
func (p *sshProcess) Close() error {
	err := p.WriteCloser.Close()
	_ = p.cmd.Process.Kill() // it may have ended already
	go func() { _ = p.cmd.Wait() }()
	return err
}

// dial connects. Only the first connection of a command may talk to the user, as for a password.
func (h *Host) dial(ctx context.Context, interactive bool) (*rpc.Client, error) {
	program, err := os.Stat(proc.Self())
	if err != nil {
		return nil, err
	}
	p, err := h.startSSH(fmt.Sprintf("handcar-%s-%d-%d", h.Version, program.Size(), program.ModTime().Unix()), interactive)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = p.cmd.Process.Kill() })() // the read below then ends
	ours := protocol()
	// failure is what it would mean if the far side ended now.
	failure := "its shell could not start Handcar"
	for {
		line, err := p.ReadString('\n')
		if err != nil {
			return nil, h.explain(ctx, p, failure)
		}
		// A login script may have left its own last line unfinished.
		word, rest, _ := strings.Cut(strings.TrimSpace(line[max(0, strings.Index(line, "handcar-")):]), " ")
		switch word {
		case saysFound:
			failure = fmt.Sprintf("the Handcar there, %s, failed; if it is an older release, %s", rest, h.installAdvice())
		case saysMissing:
			if err := h.sendProgram(p, rest, program.Size()); err != nil {
				return nil, errors.Join(err, p.Close())
			}
			failure = "a copy of this Handcar could not be stored or run there; " + h.installAdvice()
		case saysServing:
			if theirs, version, _ := strings.Cut(rest, " "); theirs != ours {
				return nil, errors.Join(fmt.Errorf("%s has Handcar %s (protocol %s), which cannot work with this one, %s (protocol %s); install the same release on both",
					h.Destination, version, theirs, h.Version, ours), p.Close())
			}
			return rpc.NewClient(p)
		}
	}
}

func (h *Host) startSSH(copyName string, interactive bool) (p *sshProcess, err error) {
	ssh, err := exec.LookPath("ssh")
	if err != nil {
		return nil, fmt.Errorf("--on needs OpenSSH's client: %w", err)
	}
	var script []string
	for line := range strings.Lines(bootstrap) {
		if !strings.HasPrefix(line, "#") {
			script = append(script, strings.TrimSpace(line))
		}
	}
	// Ctrl-C is for the job. It reaches ssh too, which must share the terminal in order to ask for a password.
	args := []string{"-c", `trap "" INT QUIT; exec "$@"`, "sh", ssh, "-T", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none"}
	if !interactive {
		args = append(args, "-o", "BatchMode=yes", "-o", "ConnectTimeout=20")
	}
	login, backend := h.split()
	p = &sshProcess{cmd: exec.Command("/bin/sh", append(args, "--", login, "sh -c '"+strings.Join(script, " ")+"' sh "+copyName+" "+backend)...)}
	// A proxy command may keep standard error open after ssh has gone.
	p.cmd.Stderr, p.cmd.WaitDelay = &p.stderr, time.Second
	if interactive {
		p.cmd.Stderr = io.MultiWriter(&p.stderr, h.Log)
	}
	output, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.Reader = bufio.NewReader(output)
	if p.WriteCloser, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	return p, p.cmd.Start()
}

// explain says why the far side ended before it served.
func (h *Host) explain(ctx context.Context, p *sshProcess, failure string) error {
	_ = p.WriteCloser.Close()
	_ = p.cmd.Wait() // the state says it all
	if ctx.Err() != nil {
		return ctx.Err()
	}
	said := "no message"
	if lines := logs.PlainLines(p.stderr.String()); len(lines) > 0 {
		said = lines[len(lines)-1]
	}
	if code := p.cmd.ProcessState.ExitCode(); code == sshFailed || code < 0 {
		return fmt.Errorf("%s %w: %s", h.Destination, runner.ErrUnreachable, said)
	}
	return fmt.Errorf("%s: %s (%s)", h.Destination, failure, said)
}

func (h *Host) installAdvice() string {
	return fmt.Sprintf("install Handcar %s there, on PATH or in ~/.local/bin, as `make install` does", h.Version)
}

// sendProgram copies this program to a host of the same platform, which is given as uname names it.
func (h *Host) sendProgram(to io.Writer, platform string, size int64) error {
	goName := strings.NewReplacer(" ", "/", "x86_64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(platform))
	if here := runtime.GOOS + "/" + runtime.GOARCH; goName != here {
		return fmt.Errorf("%s has no Handcar, and is %s where this one is built for %s; %s", h.Destination, goName, here, h.installAdvice())
	}
	program, err := os.Open(proc.Self())
	if err != nil {
		return err
	}
	defer program.Close()
	h.remark("%s has no Handcar; copying this one to ~/.local/lib/handcar there", h.Destination)
	// If the far side stops reading, it also ends, and dial reports that with its cause.
	_, _ = io.Copy(to, io.MultiReader(strings.NewReader(fmt.Sprintln(size)), program))
	return nil
}
