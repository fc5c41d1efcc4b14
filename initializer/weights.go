package initializer

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"handcar/initializer/source"
)

// format is a way to save weights. Lower is preferred.
type format int

const (
	notWeights format = iota
	safetensors
	pickle
	gguf // this and all that follow are exports, of no use beside PyTorch's own weights
	flax
	tensorFlow
	onnx
	openVINO
	coreML
	tfLite
	otherExport
)

// weightFile is what a file's name says of the weights that it belongs to.
type weightFile struct {
	format format
	// part is the same for all copies of the same tensors: the folder, and the name less what marks a copy.
	part string
	// rank tells the copies of a part apart, and sorts the preferred one first.
	rank string
	// index is set for what goes with weights but holds none.
	index bool
	// shards is the number of files in the copy, where the name tells.
	shards int
}

var weightName = sync.OnceValue(func() *regexp.Regexp {
	const variant, shard = `(\.(?:fp16|bf16|fp32|non_ema|ema))?`, `(?:-\d+-of-(\d+)|\.\d\d)?`
	return regexp.MustCompile(`^(.+?)` + variant + shard + variant + `\.([a-z0-9_]+)(?:(\.index)` + variant + `\.json)?$`)
})

func classify(file string) weightFile {
	dir, name := path.Split(strings.ToLower(file))
	var stem, extension string
	var result weightFile
	if found := weightName().FindStringSubmatch(name); found != nil {
		stem, extension = found[1], found[5]
		result.rank, result.index = found[2]+found[4]+found[7], found[6] != ""
		result.shards, _ = strconv.Atoi(found[3]) // no count is 0
	}
	result.format = formatOf(stem, extension)
	if export := exportFolder(dir); export != notWeights && result.format != safetensors {
		result.index = result.index || result.format == notWeights
		result.format = export
	}
	result.rank = strconv.Itoa(int(result.format)) + result.rank
	if stem == "consolidated" || stem == "weights" {
		result.rank, stem = "~"+result.rank+stem, "model" // the maker's own layout, which transformers cannot load
	}
	// Some shards are named model.safetensors-00001-of-00002.safetensors.
	result.part = dir + strings.Replace(strings.TrimSuffix(stem, "."+extension), "pytorch_", "", 1)
	return result
}

func formatOf(stem, extension string) format {
	switch {
	case stem == "training_args", stem == "optimizer", stem == "scheduler", strings.HasPrefix(stem, "rng_state"):
		return notWeights
	case strings.HasPrefix(stem, "openvino_") && (extension == "bin" || extension == "xml"):
		return openVINO
	case strings.HasSuffix(stem, ".onnx"):
		return onnx
	}
	switch extension {
	case "safetensors":
		return safetensors
	case "bin", "pt", "pth", "ckpt":
		return pickle
	case "gguf":
		return gguf
	case "msgpack":
		return flax
	case "h5", "keras", "pb":
		return tensorFlow
	case "onnx", "onnx_data", "ort":
		return onnx
	case "mlmodel":
		return coreML
	case "tflite":
		return tfLite
	case "ot", "nemo", "llamafile":
		return otherExport
	}
	return notWeights
}

func exportFolder(dir string) format {
	for name := range strings.SplitSeq(dir, "/") {
		switch {
		case name == "onnx":
			return onnx
		case name == "openvino":
			return openVINO
		case name == "coreml", strings.HasSuffix(name, ".mlpackage"), strings.HasSuffix(name, ".mlmodelc"):
			return coreML
		}
	}
	return notWeights
}

func (w weightFile) holdsWeights() bool { return w.format != notWeights && !w.index }

func holdsWeights(file source.File) bool { return classify(file.Path).holdsWeights() }

// oneCopy keeps one copy of each part of a model, and all that is not weights. When in doubt it keeps
// a file: a second copy costs time, but a missing part costs the job.
func oneCopy(all []source.File) (kept []source.File, others []string) {
	var (
		classes                         = make([]weightFile, len(all))
		bestRank                        = map[string]string{}
		bestFormat                      = otherExport
		pipeline, atTop, inOtherFolders bool
	)
	for i, file := range all {
		class := classify(file.Path)
		classes[i] = class
		pipeline = pipeline || file.Path == "model_index.json"
		if !class.holdsWeights() {
			continue
		}
		bestFormat = min(bestFormat, class.format)
		if class.format <= pickle {
			nested := strings.Contains(file.Path, "/")
			atTop, inOtherFolders = atTop || !nested, inOtherFolders || nested
			if best, seen := bestRank[class.part]; !seen || class.rank < best {
				bestRank[class.part] = class.rank
			}
		}
	}
	for i, file := range all {
		class := classes[i]
		top, _, nested := strings.Cut(file.Path, "/")
		keep := class.rank == bestRank[class.part]
		switch {
		case class.format == notWeights:
			keep = true
		case class.format > pickle:
			keep = class.format == bestFormat
		case atTop && nested && (top == "original" || top == "metal"):
			keep = false
		case pipeline && inOtherFolders && !nested:
			keep = false // a diffusers pipeline, packed again as one file
		}
		if keep {
			kept = append(kept, file)
		} else {
			others = append(others, file.Path)
		}
	}
	return kept, others
}

// quantisation matches what llama.cpp's naming convention puts into a name, such as Q4_K_M, IQ2_XS or BF16.
var quantisation = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[._-])(?:ud-)?(?:[it]?q\d\w*|(?:bf|fp|f)(?:16|32))`)
})

// quantisations names the GGUF copies of the model that has most of them: a file each, or its folder if
// it is in shards there. Which to take is the user's choice. Vision projectors are small, and do not count.
func quantisations(list []source.File) (most []string) {
	copies, seen := map[string][]string{}, map[string]bool{}
	for _, file := range list {
		class := classify(file.Path)
		if class.format != gguf || strings.Contains(class.part, "mmproj") || seen[class.part+class.rank] {
			continue
		}
		seen[class.part+class.rank] = true
		name, model := file.Path, quantisation().ReplaceAllString(path.Base(class.part), "")
		if class.shards > 0 && strings.Contains(name, "/") {
			name = path.Dir(name)
		}
		if copies[model] = append(copies[model], name); len(copies[model]) > len(most) {
			most = copies[model]
		}
	}
	return most
}

// wholeModel reports whether the files hold weights, with no shard missing.
func wholeModel(list []source.File) bool {
	shards := map[weightFile]int{}
	for _, file := range list {
		if class := classify(file.Path); class.shards > 0 {
			shards[class]++
		}
	}
	for class, present := range shards {
		if present < class.shards {
			return false
		}
	}
	return slices.ContainsFunc(list, holdsWeights)
}
