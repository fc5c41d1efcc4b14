package venv

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"handcar/venv/declaration"
)

// distribution is an installed package.
type distribution struct {
	version string
	// info is its .dist-info or .egg-info.
	info string
}

// distributions lists what the folders hold, by normalized name. An earlier folder wins, as on import.
func distributions(sites ...string) map[string]distribution {
	found := map[string]distribution{}
	for _, site := range sites {
		entries, _ := os.ReadDir(site) // a missing folder holds nothing
		for _, entry := range entries {
			kind := filepath.Ext(entry.Name())
			parts := strings.Split(strings.TrimSuffix(entry.Name(), kind), "-")
			if kind != ".dist-info" && kind != ".egg-info" || len(parts) < 2 {
				continue
			}
			if _, shadowed := found[normalize(parts[0])]; !shadowed && release(parts[1]) != nil {
				found[normalize(parts[0])] = distribution{parts[1], filepath.Join(site, entry.Name())}
			}
		}
	}
	return found
}

func normalize(name string) string { return declaration.Normalize(name) }

// commands sorts a bin folder into Python scripts and other programs, leaving out the interpreter.
func commands(bin string) (scripts, programs []string) {
	entries, _ := os.ReadDir(bin) // a missing folder holds nothing
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() || strings.TrimRight(name, "0123456789.") == "python" {
			continue
		}
		if isPythonScript(filepath.Join(bin, name)) {
			scripts = append(scripts, name)
		} else {
			programs = append(programs, name)
		}
	}
	return scripts, programs
}

// headOf returns a program's first bytes, or nothing if it cannot be read.
func headOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 512))
	return string(head)
}

func isPythonScript(path string) bool {
	first, rest, _ := strings.Cut(headOf(path), "\n")
	// Installers go through sh when the interpreter's path is too long for a shebang.
	return strings.HasPrefix(first, "#!") && (strings.Contains(first, "python") || strings.HasPrefix(rest, "'''exec'"))
}

// torchVariant names the accelerator that the installed PyTorch was built for.
func torchVariant(installed map[string]distribution) string {
	torch, ok := installed["torch"]
	if !ok {
		return ""
	}
	if _, local, ok := strings.Cut(torch.version, "+"); ok {
		if variant := regexp.MustCompile(`^(cpu|xpu|cu\d+|rocm\d+\.\d+)`).FindString(local); variant != "" {
			return variant
		}
	}
	source, _ := os.ReadFile(filepath.Join(filepath.Dir(torch.info), "torch", "version.py"))
	setting := regexp.MustCompile(`(?m)^(cuda|hip|xpu)\b[^=\n]*=\s*(?:None|['"](\d+)\.?(\d*))`)
	variant := "unknown"
	for _, match := range setting.FindAllStringSubmatch(string(source), -1) {
		switch {
		case match[2] == "" && runtime.GOOS == "darwin":
			variant = "mps"
		case match[2] == "":
			variant = "cpu"
		case match[1] == "cuda":
			return "cu" + match[2] + match[3]
		case match[1] == "hip":
			return fmt.Sprintf("rocm%s.%s", match[2], match[3])
		default:
			return "xpu"
		}
	}
	return variant
}

// CheckGPU fails when the environment's PyTorch cannot use the GPU that a job was given.
func CheckGPU(env Env) error {
	if env.Record.Torch != "cpu" {
		return nil
	}
	return errors.New("the job has a GPU, but its torch is a CPU-only build; install a GPU build " +
		"(set UV_TORCH_BACKEND=auto, or use an index or base environment that has one), or run with --gpus 0")
}
