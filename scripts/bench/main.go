// Command bench times Handcar beside its peers, and prints a Markdown table. `make bench` installs
// the peers and runs it; docs/performance.md gives the method. Each row has a file of its own.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type row struct {
	name    string
	measure func(*bench) []comparison
}

func allRows() []row {
	return []row{
		{"warm", warmRow}, {"sdk", sdkRow}, {"cached", cachedRow}, {"cold", coldRow}, {"queue", queueRow},
		{"imports", importsRow}, {"torch", torchRow}, {"first", firstRunRow}, {"gap", gapRow},
		{"list", listRow}, {"scale", scaleRow}, {"fetch", fetchRow}, {"logs", logsRow}, {"metrics", metricsRow}, {"idle", idleRow}, {"page", pageRow}, {"compare", compareRow},
		{"freeze", freezeRow}, {"data", dataRow}, {"reuse", reuseRow}, {"remote", remoteRow}, {"faraway", farawayRow}, {"growth", growthRow},
	}
}

// failure is the panic that ends a row, through its clean-ups.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expect(holds bool, format string, args ...any) {
	if !holds {
		check(fmt.Errorf(format, args...))
	}
}

func main() {
	var options options
	names := flag.String("rows", "", "the rows to measure, with commas between (default: all)")
	flag.BoolVar(&options.quick, "quick", false, "use small sizes and few turns, only to see that the rows work")
	flag.StringVar(&options.binary, "handcar", "bin/handcar", "the binary to measure")
	flag.StringVar(&options.tools, "tools", "", "the folder that scripts/install-tools filled")
	flag.Parse()
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	rows, err := chooseRows(*names)
	if err != nil {
		log.Fatal(err)
	}
	if options.tools == "" {
		log.Fatal("-tools is missing; `make bench` installs the peers and passes it")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var table []comparison
	ok := options.inScratch(ctx, "the machine", func(b *bench) { fmt.Println(b.describeMachine()) })
	for _, row := range rows {
		ok = ctx.Err() == nil && options.inScratch(ctx, row.name, func(b *bench) { table = append(table, row.measure(b)...) }) && ok
	}
	if len(table) > 0 {
		printTable(table)
	}
	if !ok {
		os.Exit(1)
	}
}

func chooseRows(names string) (chosen []row, err error) {
	rows := allRows()
	if names == "" {
		return rows, nil
	}
	var known []string
	for _, row := range rows {
		known = append(known, row.name)
	}
	for name := range strings.SplitSeq(names, ",") {
		i := slices.Index(known, strings.TrimSpace(name))
		if i < 0 {
			return nil, fmt.Errorf("%q is not a row; choose among %s", name, strings.Join(known, ","))
		}
		chosen = append(chosen, rows[i])
	}
	return chosen, nil
}

// inScratch does some work on a bench of its own, and reports how that went.
func (o options) inScratch(ctx context.Context, name string, work func(*bench)) (ok bool) {
	start := time.Now()
	defer func() {
		switch cause := recover().(type) {
		case nil:
			log.Printf("%s took %s", name, time.Since(start).Round(time.Second))
		case failure:
			log.Printf("%s failed: %v", name, cause)
			ok = false
		default:
			panic(cause)
		}
	}()
	b := newBench(ctx, o)
	defer b.close()
	work(b)
	return true
}
