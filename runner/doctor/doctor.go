// Package doctor checks that this machine and its home are fit to run jobs, and says how to mend what
// is not. It installs nothing. The one thing that `handcar doctor` mends itself is the database, with store.Repair.
package doctor

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"handcar/runner/gpu"
	"handcar/runner/host"
	"handcar/store"
	"handcar/venv"
)

// A Verdict says how a check came out. Only a fault keeps jobs from running, or from giving right results.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning"
	Fault   Verdict = "fault"
)

// Finding is the result of a check, or one of several.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"status"`
	Detail  string  `json:"detail"`
	// Fix is empty when all is well.
	Fix string `json:"fix,omitempty"`
}

// Free bytes below which the disk is a fault, and a warning.
const (
	scarceDisk = 100 << 20
	lowDisk    = 5 << 30
)

// Examine runs every check for a job submitted from dir, after store.Repair. It reads the whole file store.
func Examine(r *store.Store, repairs store.Repairs, dir string, environ []string) []Finding {
	return slices.Concat(tools(r, dir, environ), []Finding{gpus(r), disk(r), privacy(r), logout(), database(r.Home, repairs), folders(r)}, interpreters(r), storedFiles(r))
}

func tools(r *store.Store, dir string, environ []string) []Finding {
	found, err := venv.At(string(r.Home), r.Files).Tools(dir, environ)
	python := Finding{"python", OK, fmt.Sprintf("%s at %s", found.Python.Version, found.Python.Path), ""}
	if err != nil {
		python = Finding{"python", Fault, err.Error(), "install Python 3.8 or newer as python3 on PATH, or name one to each job with --python"}
	}
	uv := Finding{"uv", OK, fmt.Sprintf("%s at %s", found.UVVersion, found.UV), ""}
	switch {
	case found.UV != "":
	case found.Python.Pip != "":
		uv = Finding{"uv", Warning, "none, or too old; the first job with requirements fetches one", "to have it before going offline, install uv or run such a job with --prepare-only"}
	default:
		uv = Finding{"uv", Fault, "none, or too old, and there is no pip to fetch one with", "install uv and put it on PATH, or install python3-pip"}
	}
	return []Finding{python, uv}
}

func gpus(r *store.Store) Finding {
	config, err := host.Read(r.Reader)
	if err != nil {
		return Finding{"gpus", Fault, err.Error(), "correct the setting with `handcar config`"}
	}
	devices, err := gpu.Inventory(string(r.Home), config.GPUs)
	if err != nil {
		return Finding{"gpus", Fault, err.Error(), "make `nvidia-smi` work; after a driver update that takes a reboot"}
	}
	var names, unseen []string
	for _, device := range devices {
		if names = append(names, fmt.Sprintf("%d: %s", device.Index, device.Name)); device.UUID == "" {
			unseen = append(unseen, strconv.Itoa(device.Index))
		}
	}
	switch {
	case len(unseen) > 0:
		return Finding{"gpus", Warning, "configured, but not listed by nvidia-smi: " + strings.Join(unseen, ", "), "check the driver, or list the right ones with `handcar config set gpus`"}
	case len(devices) > 0:
		return Finding{"gpus", OK, strings.Join(names, ", ") + "; driver " + devices[0].Driver, ""}
	case config.GPUs != nil:
		return Finding{"gpus", OK, "none, as configured", ""}
	}
	return Finding{"gpus", OK, "no NVIDIA device found", ""}
}

func disk(r *store.Store) Finding {
	free := r.Home.Free()
	finding := Finding{"disk", OK, fmt.Sprintf("%s free for %s", humanize.Bytes(uint64(free)), r.Home), ""}
	if free < lowDisk {
		finding.Verdict, finding.Fix = Warning, "run `handcar gc`, delete old jobs, or set HANDCAR_HOME to a larger disk"
	}
	if free < scarceDisk {
		finding.Verdict = Fault
	}
	return finding
}

func privacy(r *store.Store) Finding {
	info, err := os.Stat(string(r.Home))
	if err != nil {
		return Finding{"home", Fault, err.Error(), "set HANDCAR_HOME to a folder of your own"}
	}
	if mode := info.Mode().Perm(); mode&fs.FileMode(0o077) != 0 {
		return Finding{"home", Fault, fmt.Sprintf("its mode is %o, so others can reach jobs' files", mode), "chmod 700 " + shellWord(string(r.Home))}
	}
	return Finding{"home", OK, "only you can read it", ""}
}

// shellWord makes a path safe to paste into a shell.
func shellWord(path string) string { return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'" }
