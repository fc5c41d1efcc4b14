package gpu

import (
	"slices"
	"strconv"
	"strings"

	"handcar/spec"
)

const visibleVariable = "CUDA_VISIBLE_DEVICES"

// Narrowed reports whether environ has any say in which devices are visible.
func Narrowed(environ []string) bool {
	_, isSet := spec.ParseEnviron(environ)[visibleVariable]
	return isSet
}

// Visible returns the devices within the CUDA_VISIBLE_DEVICES of environ, in that variable's order.
// As in CUDA, an entry that names no device ends the list. Indexes are nvidia-smi's.
func Visible(devices []Device, environ []string) ([]Device, error) {
	variables := spec.ParseEnviron(environ)
	list, isSet := variables[visibleVariable]
	if !isSet || len(devices) == 0 {
		return devices, nil
	}
	order := variables["CUDA_DEVICE_ORDER"]
	mixed := slices.ContainsFunc(devices, func(d Device) bool { return d.Name != devices[0].Name })

	var visible []Device
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		matches, excluded := match(devices, entry)
		switch {
		case strings.HasPrefix(entry, "MIG-"):
			return nil, spec.Invalid("CUDA_VISIBLE_DEVICES names the MIG instance %s, but Handcar assigns whole GPUs: name a whole one, or unset the variable", entry)
		case excluded:
			continue
		case len(matches) != 1:
			return visible, nil
		case slices.Contains(visible, matches[0]):
			return nil, spec.Invalid("CUDA_VISIBLE_DEVICES=%s names GPU %d twice: name each device once", list, matches[0].Index)
		case mixed && order == "FASTEST_FIRST" && !strings.HasPrefix(entry, "GPU-"):
			return nil, spec.Invalid("CUDA_VISIBLE_DEVICES=%s is ambiguous under CUDA_DEVICE_ORDER=FASTEST_FIRST, since the GPUs differ: use their UUIDs, or nvidia-smi's indexes with CUDA_DEVICE_ORDER=PCI_BUS_ID", list)
		}
		visible = append(visible, matches[0])
	}
	return visible, nil
}

// match returns the devices that an entry could mean. With none, excluded says that the entry may
// still be valid, and name a device that the configuration leaves out.
func match(devices []Device, entry string) (matches []Device, excluded bool) {
	index, err := strconv.Atoi(entry)
	isIndex, isUUID := err == nil && index >= 0, strings.HasPrefix(entry, "GPU-")
	for _, d := range devices {
		if (isIndex && d.Index == index) || (isUUID && strings.HasPrefix("GPU-"+strings.TrimPrefix(d.UUID, "GPU-"), entry)) {
			matches = append(matches, d)
		}
		excluded = excluded || (isIndex && d.Index > index) || ((isIndex || isUUID) && d.amongOthers)
	}
	return matches, excluded && len(matches) == 0
}
