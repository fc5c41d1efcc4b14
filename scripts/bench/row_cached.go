package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"handcar/initializer/hubtest"
)

// serveModel starts a Hub that holds org/model, with weights of this size.
func (b *bench) serveModel(size int) *hubtest.Hub {
	hub := b.startHub()
	b.writeNoise("model/model.safetensors", size)
	for _, name := range []string{"config.json", "tokenizer.json", "tokenizer_config.json", "README.md"} {
		b.writeNoise("model/"+name, 2000)
	}
	must(hub.CommitDir("org/model", "main", b.path("model")))
	return hub
}

func (b *bench) startHub() *hubtest.Hub {
	hub := hubtest.Start()
	b.onClose(hub.Close)
	b.setenv("HF_ENDPOINT=" + hub.URL)
	return hub
}

func cachedRow(b *bench) []comparison {
	b.writeWarmProject()
	size := b.size(500e6, 5e6)
	hub, h := b.serveModel(size), b.newHome()
	for i := range 10 {
		b.writeNoise(fmt.Sprintf("data/train-%d.parquet", i), 1e6)
	}
	must(hub.CommitDir("datasets/org/data", "main", b.path("data")))
	took := b.takeTurns(31, warmedUp(
		func() time.Duration {
			return b.untilStamp(h.handcar("run", "--dataset", "hf://org/data", "--model", "hf://org/model", "train.py"))
		},
		func() time.Duration { return b.untilStamp(h.handcar("run", "train.py")) },
	)...)
	work := fmt.Sprintf("The same with a cached dataset and %s model", humanize.Bytes(uint64(size)))
	return []comparison{{work, took[0], "the job without them", took[1], target{within: 1.5}}}
}
