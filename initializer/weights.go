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
	gguf
	// export is any form for another runtime, such as ONNX, Flax or Core ML.
	export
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
	const precision, shard = `(\.(?:fp16|bf16|fp32))?`, `(?:-\d+-of-(\d+))?`
	return regexp.MustCompile(`^(.+?)` + precision + shard + precision + `\.([a-z0-9_]+)(?:(\.index)` + precision + `\.json)?$`)
})

func classify(file string) weightFile {
	file = strings.ToLower(file)
	for _, bundle := range []string{".mlpackage/", ".mlmodelc/"} {
		if name, _, inside := strings.Cut(file, bundle); inside {
			return weightFile{format: export, part: name}
		}
	}
	dir, name := path.Split(file)
	found := weightName().FindStringSubmatch(name)
	if found == nil {
		return weightFile{}
	}
	stem, extension := found[1], found[5]
	result := weightFile{format: formatOf(stem, extension), index: found[6] != ""}
	result.rank = strconv.Itoa(int(result.format)) + found[2] + found[4] + found[7]
	result.shards, _ = strconv.Atoi(found[3]) // no count is 0
	// Some shards are named model.safetensors-00001-of-00002.safetensors.
	result.part = dir + strings.Replace(strings.TrimSuffix(stem, "."+extension), "pytorch_", "", 1)
	return result
}

func formatOf(stem, extension string) format {
	switch {
	case stem == "training_args", stem == "optimizer", stem == "scheduler", strings.HasPrefix(stem, "rng_state"):
		return notWeights
	case strings.HasPrefix(stem, "openvino_") && (extension == "bin" || extension == "xml"), strings.HasSuffix(stem, ".onnx"):
		return export
	}
	switch extension {
	case "safetensors":
		return safetensors
	case "bin", "pt", "pth", "ckpt":
		return pickle
	case "gguf":
		return gguf
	case "msgpack", "h5", "keras", "pb", "onnx", "onnx_data", "ort", "mlmodel", "tflite", "ot", "nemo", "llamafile":
		return export
	}
	return notWeights
}

func (w weightFile) holdsWeights() bool { return w.format != notWeights && !w.index }

func holdsWeights(file source.File) bool { return classify(file.Path).holdsWeights() }

// convertedModel matches the names that Hugging Face's converters give to a whole model, and those under
// which Meta and Mistral publish theirs. The first group is the folder of the model that was converted.
var convertedModel = sync.OnceValue(func() *regexp.Regexp {
	const (
		beside   = `(?:(?:tf|flax|rust|coreml|openvino|diffusion_flax)_)?model(?:\.onnx)?`
		exported = `(?:onnx|openvino)/(?:openvino_)?(?:encoder_|decoder_|decoder_with_past_)?model(?:[._-][^/]*)?|coreml/(?:[^/]+/)?float\d\d_model`
		makers   = `(?:original/)?consolidated(?:\.\d\d)?|(?:original|metal)/model-?`
	)
	return regexp.MustCompile(`^(.*?/)??(?:` + beside + `|` + exported + `|` + makers + `)$`)
})

// oneCopy leaves out the files that repeat PyTorch weights which it keeps. It knows a copy only by a
// library's naming convention, and keeps all else: a second copy costs time, but a missing part costs the job.
func oneCopy(all []source.File) (kept []source.File, others []string) {
	classes, bestRank := make([]weightFile, len(all)), map[string]string{}
	for i, file := range all {
		class := classify(file.Path)
		classes[i] = class
		if best, seen := bestRank[class.part]; class.holdsWeights() && class.format <= pickle && (!seen || class.rank < best) {
			bestRank[class.part] = class.rank
		}
	}
	has := func(name string) bool {
		return slices.ContainsFunc(all, func(file source.File) bool { return file.Path == name })
	}
	// hasModel reports whether Transformers or Diffusers would load PyTorch weights from a folder.
	hasModel := func(dir string) bool {
		return (bestRank[dir+"model"] != "" || bestRank[dir+"diffusion_model"] != "") && has(dir+"config.json")
	}
	var largestComponent int64
	if has("model_index.json") {
		for i, file := range all {
			if classes[i].rank == bestRank[classes[i].part] && strings.Contains(file.Path, "/") {
				largestComponent = max(largestComponent, file.Size)
			}
		}
	}
	for i, file := range all {
		class, isCopy := classes[i], false
		converted := convertedModel().FindStringSubmatch(class.part)
		switch {
		case class.format == notWeights:
		case class.format <= pickle && class.rank != bestRank[class.part]:
			isCopy = bestRank[class.part] != ""
		case converted != nil && (class.format > pickle || class.part != converted[1]+"model"):
			isCopy = hasModel(converted[1])
		case class.format == gguf:
			isCopy = hasModel("") && quantisation().MatchString(strings.ToLower(path.Base(file.Path)))
		case class.format <= pickle && largestComponent > 0 && !strings.Contains(file.Path, "/"):
			// A Diffusers pipeline packed as one file is large, even at half precision. An adapter is not.
			isCopy = file.Size > largestComponent/2
		}
		if isCopy {
			others = append(others, file.Path)
		} else {
			kept = append(kept, file)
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
