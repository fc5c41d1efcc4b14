package initializer

import (
	"crypto/sha1"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store/files"
)

func TestAModelGetsOneCopyOfItsWeights(t *testing.T) {
	for name, repo := range map[string]struct{ kept, left, ignore string }{
		"many formats": {
			kept: "config.json tokenizer.model merges.txt chat_template.jinja modeling.py qwen.tiktoken training_args.bin model.safetensors onnx/config.json",
			left: "pytorch_model.bin model.pt tf_model.h5 flax_model.msgpack rust_model.ot model.onnx m-Q4_0.gguf m.f16.gguf coreml_model.mlmodel " +
				"onnx/model_O2.onnx onnx/decoder_model.onnx_data onnx/model.onnx.data openvino/openvino_model.bin openvino/openvino_model_qint8.xml " +
				"coreml/fill-mask/float32_model.mlpackage/Manifest.json coreml/fill-mask/float32_model.mlpackage/weights/weight.bin",
		},
		"only pickles":       {kept: "config.json pytorch_model.bin", left: "tf_model.h5"},
		"only exports":       {kept: "config.json onnx/model.onnx onnx/model.onnx_data model.tflite"},
		"ONNX beside voices": {kept: "config.json onnx/model.onnx onnx/model_fp16.onnx voices/af.bin voices/am.bin"},
		"ONNX parts beside PyTorch parts": {
			kept: "llm.pt flow.pt flow.onnx campplus.onnx flow.decoder.estimator.fp32.onnx text/config.json text/model.safetensors",
		},
		"helpers of a model": {
			kept: "config.json model.safetensors speaker_model.onnx onnx/vad.onnx codec/model.onnx face.tflite original/projector.pt weights.pt voice.01.pt voice.02.pt",
		},
		"shards": {
			kept: "config.json model-00001-of-00002.safetensors model-00002-of-00002.safetensors model.safetensors.index.json original/tokenizer.model",
			left: "pytorch_model-00001-of-00001.bin pytorch_model.bin.index.json consolidated.safetensors original/consolidated.00.pth metal/model.bin",
		},
		"only the maker's layout": {kept: "params.json consolidated.00.pth consolidated.01.pth"},
		"oddly named shards":      {kept: "model.safetensors-00001-of-00001.safetensors model.safetensors.index.json"},
		"parts in other formats": {
			kept: "model.safetensors 2_Dense/pytorch_model.bin sparse_linear.pt adapter_model.bin", left: "pytorch_model.bin",
		},
		// Each file is as large as its name is long.
		"pipeline": {
			kept: "model_index.json lora.safetensors unet/config.json unet/diffusion_pytorch_model.safetensors " +
				"unet/diffusion_pytorch_model.non_ema.safetensors vae/diffusion_pytorch_model.fp16.safetensors",
			left: "whole-pipeline-in-one-file.ckpt whole-pipeline-in-one-file.safetensors unet/diffusion_pytorch_model.bin " +
				"unet/diffusion_pytorch_model.fp16.safetensors unet/diffusion_flax_model.msgpack unet/model.onnx",
		},
		"safetensors ignored": {
			kept: "pytorch_model.bin", left: "model-00001-of-00001.safetensors model.safetensors.index.json", ignore: "*.safetensors",
		},
	} {
		t.Run(name, func(t *testing.T) {
			hub := startHub(t)
			hub.Commit("org/model", "main", named(strings.Fields(repo.kept+" "+repo.left)...))
			req := fromHub(hub, Model, "hf://org/model")
			req.Ignore = strings.Fields(repo.ignore)
			assert.Empty(t, newHome(t).gives(req, named(strings.Fields(repo.kept)...)).Notices)
		})
	}
}

func TestSeveralQuantisationsAreRefusedWithTheWayOut(t *testing.T) {
	hub, h := startHub(t), newHome(t)
	shards := []string{"BF16/m-BF16-00001-of-00002.gguf", "BF16/m-BF16-00002-of-00002.gguf"}
	rest := []string{"README.md", "mmproj-F16.gguf", "mmproj-F32.gguf", "encoder.Q8_0.gguf", "m-Q4_K_M.gguf"}
	hub.Commit("org/model", "main", named(slices.Concat(shards, rest, []string{"m-UD-IQ2_XS.gguf", "m.fp16.gguf"})...))
	req := fromHub(hub, Model, "hf://org/model")
	assert.Regexp(t, `4 quantisations .*"BF16", "m-Q4_K_M.gguf".*--ignore`, h.fails(req))

	h.gives(fromHub(hub, Model, "hf://org/model/m-Q4_K_M.gguf"), named("m-Q4_K_M.gguf"))
	assert.Equal(t, 2, h.fetch(fromHub(hub, Model, "hf://org/model/BF16")).Record.Files)
	assert.Equal(t, 9, h.fetch(fromHub(hub, Dataset, "hf://models/org/model")).Record.Files)
	req.Ignore = []string{"BF16/", "*IQ2*", "*.fp16.*"}
	h.gives(req, named(rest...))
}

func TestRevisionsAndSubPaths(t *testing.T) {
	hub, h := startHub(t), newHome(t)
	for _, repo := range []string{"org/x", "datasets/org/x"} {
		hub.Commit(repo, "main", named("top.txt", "data/a.csv", "data/b/c.csv", "data-old/a.csv", "img@2x.png"))
		for _, branch := range []string{"v1", "refs/pr/3", "feature/y"} {
			hub.Commit(repo, branch, map[string]string{"data/a.csv": branch, "other": ""})
		}
	}
	for uri, want := range map[string]map[string]string{
		"hf://org/x/data/":              named("data/a.csv", "data/b/c.csv"),
		"hf://org/x/data/a.csv":         named("data/a.csv"),
		"hf://org/x/img%402x.png":       named("img@2x.png"),
		"hf://org/x@v1/data":            {"data/a.csv": "v1"},
		"hf://org/x/data@v1":            {"data/a.csv": "v1"},
		"hf://org/x@refs/pr/3/data":     {"data/a.csv": "refs/pr/3"},
		"hf://org/x@feature%2Fy/data":   {"data/a.csv": "feature/y"},
		"hf://datasets/org/x@main/data": named("data/a.csv", "data/b/c.csv"),
	} {
		h.gives(fromHub(hub, Dataset, uri), want)
	}
	h.gives(fromHub(hub, Model, "hf://org/x/data"), map[string]string{"a.csv": "data/a.csv", "b/c.csv": "data/b/c.csv"})
	h.gives(fromHub(hub, Model, "hf://org/x/data/b/c.csv"), map[string]string{"c.csv": "data/b/c.csv"})
	hub.Commit("spaces/org/x", "main", named("app.py"))
	h.gives(fromHub(hub, Dataset, "hf://spaces/org/x"), named("app.py"))
	assert.Contains(t, h.fails(fromHub(hub, Dataset, "hf://org/x/dat")), `no file or folder "dat"`)
	assert.Contains(t, h.fails(fromHub(hub, Dataset, "hf://org/x@v2")), `no revision "v2"`)
	assert.Contains(t, h.fails(fromHub(hub, Dataset, "hf://org/y")), "org/y is not among the datasets")
}

func TestAFetchedCommitNeedsNoRequest(t *testing.T) {
	hub, h, want := startHub(t), newHome(t), named("config.json", "model.safetensors")
	commit := hub.Commit("org/model", "main", want)
	assert.Equal(t, commit, h.fetch(fromHub(hub, Model, "hf://org/model")).Record.Revision)
	hub.Reset()
	assert.Empty(t, h.gives(fromHub(hub, Model, "hf://org/model@"+commit), want).Notices)
	assert.Empty(t, hub.Requests())
}

func TestTokensOpenPrivateAndGatedRepositories(t *testing.T) {
	hub, want := startHub(t), named("model.safetensors")
	hub.Commit("org/model", "main", want)
	req := fromHub(hub, Model, "hf://org/model")
	hub.MakeGated("org/model", "right")
	assert.Regexp(t, "is gated; accept its terms.*HF_TOKEN", newHome(t).fails(req))
	hub.MakePrivate("org/model", "right")
	t.Setenv("ACCESS_TOKEN", "right")
	assert.Contains(t, newHome(t).fails(req), "set HF_TOKEN", "the shell's ACCESS_TOKEN is meant for something else")

	t.Setenv("HF_HOME", write(t, t.TempDir(), map[string]string{"token": "\ufeffright\r\n"}))
	newHome(t).gives(req, want)
	t.Setenv("HF_TOKEN", "wrong")
	assert.Contains(t, newHome(t).fails(req), "the token from HF_TOKEN")
	req.Env["ACCESS_TOKEN"] = "right\n"
	newHome(t).gives(req, want)
	for _, request := range hub.Requests() {
		if "http://"+request.Host == hub.StorageURL {
			assert.Empty(t, request.Header.Get("Authorization"))
		}
	}
}

// userCache lays files out as the Hub's client does, and returns the repository's folder.
func userCache(t *testing.T, commit string, contents map[string]string) string {
	root := t.TempDir()
	t.Setenv("HF_HUB_CACHE", root)
	dir := write(t, filepath.Join(root, "models--org--model"), map[string]string{"refs/main": commit})
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "snapshots", commit), 0o755))
	for name, text := range contents {
		blob := "blobs/" + gitHash(text)
		if strings.HasSuffix(name, ".safetensors") {
			blob = "blobs/" + sha256Of(text)
		}
		write(t, dir, map[string]string{blob: text})
		require.NoError(t, os.Symlink("../../"+blob, filepath.Join(dir, "snapshots", commit, name)))
	}
	return dir
}

func gitHash(text string) string {
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(text), text)))
}

func TestTheUsersCacheIsCopiedVerifiedAndLeftAlone(t *testing.T) {
	hub, want := startHub(t), named("config.json", "vocab.txt", "model.safetensors")
	dir := userCache(t, hub.Commit("org/model", "main", want), want)
	write(t, dir, map[string]string{"blobs/" + gitHash("vocab.txt"): "damaged!!"})
	blob := filepath.Join(dir, "blobs", sha256Of("model.safetensors"))
	before, err := os.Stat(blob)
	require.NoError(t, err)
	contents := read(t, dir)

	got := newHome(t).gives(fromHub(hub, Model, "hf://org/model"), want)
	assert.EqualValues(t, len("vocab.txt"), got.Record.Downloaded)
	assert.Equal(t, contents, read(t, dir))
	after, err := os.Stat(blob)
	require.NoError(t, err)
	assert.Equal(t, files.StampOf(before), files.StampOf(after), "a link or a chmod would move the change time")
}

func TestTheUsersCacheServesOffline(t *testing.T) {
	hub, want := startHub(t), named("config.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")
	commit := hub.Commit("org/model", "main", want)
	req := fromHub(hub, Model, "hf://org/model")
	t.Setenv("HF_HUB_OFFLINE", "1")
	assert.Contains(t, newHome(t).fails(req), "HF_HUB_OFFLINE")

	dir := userCache(t, commit, want)
	assert.Empty(t, newHome(t).Missing(req))
	assert.Equal(t, commit, newHome(t).gives(req, want).Record.Revision)

	write(t, dir, map[string]string{"trees/" + commit + ".json": `{"format_version":1,"files":{"vocab.txt":{"size":1,"blob_id":"x"}}}`})
	assert.Equal(t, []string{`model hf://org/model: "vocab.txt"`}, newHome(t).Missing(req))

	for _, part := range slices.Sorted(maps.Keys(want))[:2] {
		userCache(t, commit, named(part))
		assert.NotEmpty(t, newHome(t).Missing(req), "a snapshot of only %s is no model", part)
	}
	assert.Empty(t, hub.Requests())
}
