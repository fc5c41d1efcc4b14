package venv

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const stubsDir = "handcar-stubs"

// standInFor returns constraints that tie each provided package to an empty wheel of the same
// version. A dry run over those tells which ones the requirements rule out.
func (b *build) standInFor(ctx context.Context, r resolution) (constraints []string, err error) {
	dir := filepath.Join(b.work.dir, stubsDir)
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	if err := makeVirtualenv(dir, b.plan.Python); err != nil {
		return nil, err
	}
	wheels := map[string]string{}
	for name, provided := range r.Provided {
		if wheels[name], err = writeStub(dir, b.plan.Python.Site, name, provided); err != nil {
			return nil, err
		}
	}
	inputs, err := b.inputs(r)
	if err != nil {
		return nil, err
	}
	var output bytes.Buffer
	args := []string{"pip", "install", "--dry-run", "--python", filepath.Join(dir, "bin", "python")}
	changes, err := b.work.run(ctx, &output, slices.Concat(args, b.work.flags, inputs)...)
	if err != nil {
		_, _ = output.WriteTo(b.log) // uv's failure is the one to report
		return nil, err
	}
	for _, line := range changes {
		if replaced, ok := strings.CutPrefix(line, " - "); ok {
			delete(wheels, requirementName(replaced))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wheels)) {
		constraints = append(constraints, name+" @ "+fileURL(wheels[name]))
	}
	return constraints, nil
}

// writeStub makes a package both installed in the virtualenv at dir and a wheel beside it. It keeps
// only the dependencies of extras: the others are provided too, whatever their metadata says.
func writeStub(dir, site, name string, provided distribution) (wheel string, err error) {
	metadata := coreMetadata(name, provided.version)
	if provided.info != "" {
		text, _ := readText(filepath.Join(provided.info, "METADATA")) // an egg has none
		header, _, _ := strings.Cut(text, "\n\n")
		for line := range strings.SplitSeq(header, "\n") {
			if strings.HasPrefix(line, "Provides-Extra:") || strings.HasPrefix(line, "Requires-Dist:") && strings.Contains(line, "extra ==") {
				metadata += line + "\n"
			}
		}
	}
	stem := strings.ReplaceAll(name, "-", "_") + "-" + provided.version
	if stem != filepath.Base(stem) {
		return "", fmt.Errorf("%q is not a package's name and version", stem)
	}
	info := stem + ".dist-info"
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	err = os.MkdirAll(filepath.Join(dir, site, info), 0o700)
	for file, text := range map[string]string{"METADATA": metadata, "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n", "RECORD": ""} {
		member, _ := archive.Create(info + "/" + file) // writing to memory cannot fail
		_, _ = io.WriteString(member, text)
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, site, info, file), []byte(text), 0o600))
	}
	wheel = filepath.Join(dir, stem+"-py3-none-any.whl")
	return wheel, errors.Join(err, archive.Close(), os.WriteFile(wheel, data.Bytes(), 0o600))
}
