package mount

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Only a new process can make or join a user namespace, so this program runs itself under these names.
const (
	mountCommand = "handcar-mount"
	enterCommand = "handcar-enter"
	self         = "/proc/self/exe"
)

// enterVariable lists the descriptors of the namespaces that join_linux.go joins.
const enterVariable = "HANDCAR_ENTER"

const mounted = "mounted"

func init() {
	var err error
	switch os.Args[0] {
	case mountCommand:
		if err = serve(); err == nil {
			os.Exit(0)
		}
	case enterCommand:
		err = execInside(os.Args[1], os.Args[2], os.Args[3:])
	default:
		return
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(126)
}

// mountAll has a child mount the overlays in new namespaces, and returns handles on those.
func mountAll(r request) (handles []*os.File, err error) {
	cmd := &exec.Cmd{Path: self, Args: []string{mountCommand}, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS}}
	kinds := []string{"mnt"}
	// Root stays out of a user namespace, where it would lose its access to other users' files.
	if user, group := os.Geteuid(), os.Getegid(); user != 0 {
		kinds = []string{"user", "mnt"}
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: user, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: group, HostID: group, Size: 1}},
			// An overlay does its copying with the rights of whoever mounted it.
			AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN, unix.CAP_FSETID, unix.CAP_SETFCAP},
		}
	}
	var complaint strings.Builder
	cmd.Stderr = &complaint
	ask, askErr := cmd.StdinPipe()
	answer, answerErr := cmd.StdoutPipe()
	if err = errors.Join(askErr, answerErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("this host allows no private mounts: %w", err)
	}
	if err = gob.NewEncoder(ask).Encode(r); err == nil {
		_, err = io.ReadFull(answer, make([]byte, len(mounted)))
	}
	for i := 0; i < len(kinds) && err == nil; i++ {
		var handle *os.File
		if handle, err = os.Open(fmt.Sprintf("/proc/%d/ns/%s", cmd.Process.Pid, kinds[i])); err == nil {
			handles = append(handles, handle)
		}
	}
	if err = errors.Join(err, ask.Close(), cmd.Wait()); complaint.Len() > 0 && err != nil {
		err = errors.New(strings.TrimSpace(complaint.String()))
	}
	return handles, err
}

// serve is the child's side of mountAll. It stays until its parent holds the namespaces.
func serve() error {
	var r request
	if err := gob.NewDecoder(os.Stdin).Decode(&r); err != nil {
		return err
	}
	// The host's later mounts, such as an automounter's, still arrive. Ours never leave.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("make the mounts private: %w", err)
	}
	// Every folder is opened first, since one overlay may cover another's folder.
	options := make([]string, len(r.Overlays))
	for i, overlay := range r.Overlays {
		var err error
		if options[i], err = r.options(overlay, r.Scratch+"/work-"+strconv.Itoa(i)); err != nil {
			return err
		}
	}
	for i, overlay := range r.Overlays {
		if err := overlay.mount(options[i]); err != nil {
			return fmt.Errorf("mount a view of %s: %w", overlay.Lower[0], err)
		}
	}
	fmt.Print(mounted)
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

func (o Overlay) mount(options string) error {
	uncovered, err := openFolders(o.Except)
	if err != nil {
		return err
	}
	// Both forms refuse to rename a folder of Lower. That would leave its files behind, in no folder of the job's.
	if err = unix.Mount("overlay", o.Dir, "overlay", 0, options+",userxattr"); errors.Is(err, unix.EINVAL) && os.Geteuid() == 0 {
		err = unix.Mount("overlay", o.Dir, "overlay", 0, options+",redirect_dir=off") // before Linux 5.11
	}
	for i := 0; i < len(uncovered) && err == nil; i++ {
		err = unix.Mount(uncovered[i], o.Except[i], "", unix.MS_BIND, "")
	}
	return err
}

// openFolders names folders by descriptor, which also spares escaping the commas and colons in their paths.
func openFolders(folders []string) (paths []string, err error) {
	for _, folder := range folders {
		fd, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			return nil, fmt.Errorf("open %s: %w", folder, err)
		}
		paths = append(paths, "/proc/self/fd/"+strconv.Itoa(fd))
	}
	return paths, nil
}

func (r request) options(overlay Overlay, work string) (string, error) {
	if err := os.Mkdir(work, 0o700); err != nil {
		return "", err
	}
	paths, err := openFolders(append([]string{overlay.Dir, work}, overlay.Lower...))
	if err != nil {
		return "", err
	}
	// With metacopy, a file in Dir could lack its bytes; with index, a lower folder could never be rebuilt.
	options := fmt.Sprintf("upperdir=%s,workdir=%s,lowerdir=%s,index=off,metacopy=off", paths[0], paths[1], strings.Join(paths[2:], ":"))
	if r.Trial {
		options += ",volatile"
	}
	return options, nil
}

// Enter makes a command, not yet started, run in the namespace. Its process ID stays the program's own.
func (n *Namespace) Enter(cmd *exec.Cmd) {
	var descriptors []string
	for _, handle := range n.handles {
		descriptors = append(descriptors, strconv.Itoa(3+len(cmd.ExtraFiles)))
		cmd.ExtraFiles = append(cmd.ExtraFiles, handle)
	}
	cmd.Env = append(cmd.Environ(), enterVariable+"="+strings.Join(descriptors, " "))
	cmd.Args = append([]string{enterCommand, cmd.Dir, cmd.Path}, cmd.Args...)
	cmd.Path, cmd.Dir = self, "/"
}

func execInside(dir, program string, args []string) error {
	if err := os.Chdir(dir); err != nil {
		return fmt.Errorf("handcar: %w", err)
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, enterVariable+"=") })
	return fmt.Errorf("handcar: cannot run %s: %w", program, syscall.Exec(program, args, env))
}
