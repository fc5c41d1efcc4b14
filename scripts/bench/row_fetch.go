package main

import (
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"handcar/initializer/hubtest"
)

const smallFile = 8000

func fetchRow(b *bench) (table []comparison) {
	count, large := b.size(5000, 50), b.size(2e9, 20e6)
	for i := range count {
		b.writeNoise(fmt.Sprintf("served/small/%02d/%d.dat", i%50, i), smallFile)
	}
	b.writeNoise("served/large/data.bin", large)
	hub, wire := b.startHub(), &hubtest.Wire{}
	s3 := httptest.NewServer(wire.Wrap(newBucket(b.path("served"))))
	b.onClose(s3.Close)
	b.setenv("AWS_ENDPOINT_URL="+s3.URL, "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=bench", "AWS_SECRET_ACCESS_KEY=bench-secret")

	for _, set := range []struct {
		name, what       string
		plainBesideS5cmd float64
	}{
		{"small", humanize.Comma(int64(count)) + " small files", level},
		{"large", "one " + humanize.Bytes(uint64(large)) + " file", 1.3}, // s5cmd works out no SHA-256
	} {
		served, into := b.path("served/"+set.name), b.path("cache/fetched")
		must(hub.CommitDir("datasets/org/"+set.name, "main", served))
		fetch := func(cmd *exec.Cmd, dir string) time.Duration {
			hub.Reset()
			wire.Reset()
			syscall.Sync() // no trial pays for an earlier one's writes
			took := timed(cmd)
			expectSameSizes(served, dir)
			removeTree(b.path("cache"))
			return took
		}
		ours := func(uri string) time.Duration {
			h := b.newHome()
			defer h.discard()
			return fetch(h.handcar("run", "--name", "fetch", "--dataset", uri, "--", "true"), h.job("fetch").Workspace("dataset"))
		}
		for _, link := range []struct {
			what        string
			latency     time.Duration
			rate        int64
			besideS5cmd float64
		}{{"plain", 0, 0, set.plainBesideS5cmd}, {"30 ms and 100 MB/s a connection", 30 * time.Millisecond, 100e6, level}} {
			hub.Shape(link.latency, link.rate)
			wire.Shape(link.latency, link.rate)
			took := b.takeTurns(3,
				func() time.Duration { return ours("hf://org/" + set.name) },
				func() time.Duration {
					return fetch(b.command(b.peer("hf"), "download", "org/"+set.name, "--repo-type", "dataset", "--local-dir", into, "--quiet"), into)
				},
				func() time.Duration { return ours("s3://bucket/" + set.name) },
				func() time.Duration {
					return fetch(b.command(b.peer("s5cmd"), "--endpoint-url", s3.URL, "cp", "s3://bucket/"+set.name+"/*", into+"/"), into)
				},
			)
			table = append(table,
				comparison{fmt.Sprintf("Fetch %s from a Hub, %s", set.what, link.what), took[0], "`hf download`", took[1], target{faster: 2}},
				comparison{fmt.Sprintf("Fetch %s from S3, %s", set.what, link.what), took[2], "s5cmd", took[3], target{within: link.besideS5cmd}},
			)
		}
	}
	return table
}

func expectSameSizes(served, fetched string) {
	check(fs.WalkDir(os.DirFS(served), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			want, got := must(entry.Info()).Size(), must(os.Stat(filepath.Join(fetched, name))).Size()
			expect(got == want, "%s in %s has %d bytes, not %d", name, fetched, got, want)
		}
		return err
	}))
}
