package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// writeFiles makes so many distinct files of about 4 kB, a hundred to a folder.
func (b *bench) writeFiles(dir string, count int) string {
	for i := range count {
		b.write(fmt.Sprintf("%s/part%d/module%d.py", dir, i/100, i), strings.Repeat(fmt.Sprintf("value = %d\n", i), 300))
	}
	return b.path(dir)
}

func (b *bench) commitProject() {
	for _, args := range []string{"init", "add .", "-c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit --no-gpg-sign -m start"} {
		run(b.command("git", strings.Fields(args)...))
	}
}

func freezeRow(b *bench) []comparison {
	count, h := b.size(5000, 200), b.newHome()
	b.writeFiles("project/lib", count)
	b.write("project/train.py", stamp)
	b.write("alone/train.py", stamp)
	b.commitProject()
	copies := 0
	statusAndCopy := func(sources ...string) trial {
		return func() time.Duration {
			copies++
			dest := b.mkdir(fmt.Sprint("copy", copies))
			return 2*timed(b.command("git", "status")) + timed(b.command("cp", append(append([]string{"-r"}, sources...), dest)...))
		}
	}
	took := b.takeTurns(11, warmedUp(
		func() time.Duration {
			alone := h.handcar("run", "train.py")
			alone.Dir = b.path("alone")
			return b.untilStamp(h.handcar("run", "train.py")) - b.untilStamp(alone)
		},
		statusAndCopy("."), statusAndCopy("lib", "train.py"),
	)...)
	work := fmt.Sprintf("Freezing and copying an unchanged project of %s files", humanize.Comma(int64(count)))
	return []comparison{
		{work, took[0], "twice `git status`, and `cp -r`", took[1], target{within: 1}},
		{work, took[0], "the same, leaving out `.git`", took[2], target{within: 1}},
	}
}

func reuseRow(b *bench) []comparison {
	large, small := b.size(5e9, 5e7), b.size(5e6, 5e4)
	hub, h := b.startHub(), b.newHome()
	b.write("project/train.py", stamp)
	reuse := func(name string, size int) trial {
		b.writeNoise(name+"/config.json", 2000)
		b.writeNoise(name+"/model.safetensors", size)
		must(hub.CommitDir("org/"+name, "main", b.path(name)))
		job := func() time.Duration { return b.untilStamp(h.handcar("run", "--model", "hf://org/"+name, "train.py")) }
		job()
		check(os.RemoveAll(b.path(name))) // so that a second download would fail
		return job
	}
	took := b.takeTurns(21, reuse("large", large), reuse("small", small))
	work := "A job with a cached model of " + humanize.Bytes(uint64(large))
	return []comparison{{work, took[0], "one of " + humanize.Bytes(uint64(small)), took[1], target{within: 2}}}
}
