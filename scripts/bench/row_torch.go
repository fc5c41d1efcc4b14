package main

import (
	"net"
	"path/filepath"
	"strconv"
	"time"
)

const allReduce = `
import torch
import torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(torch.ones(1))
` + stamp + `dist.destroy_process_group()
`

func torchRow(b *bench) []comparison {
	base, h := filepath.Join(b.tools, "real-frameworks"), b.newHome()
	b.write("project/train.py", allReduce)
	b.setenv("GLOO_SOCKET_IFNAME=lo")
	took := b.takeTurns(9, warmedUp(
		func() time.Duration {
			return b.untilStamp(h.handcar("run", "--runtime", "torch-distributed", "--base-env", base, "train.py"))
		},
		func() time.Duration {
			return b.untilStamp(b.command(filepath.Join(base, "bin", "torchrun"), "--master-addr", "127.0.0.1", "--master-port", freePort(), "train.py"))
		},
	)...)
	return []comparison{{"One-rank torch job, to its first all-reduce", took[0], "torchrun", took[1], target{faster: 1.9}}}
}

func freePort() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
