package slurm

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"handcar/store"
)

// The first arguments of Handcar on compute nodes. The Handover follows.
const (
	BatchCommand = "_slurm-batch"
	NodeCommand  = "_slurm-node"
)

// Order is what the batch process tells every node, through srun's standard input. The first one describes the
// run. The second, once all nodes are Ready, starts the trainer. Any with Stop ends it, as does the end of input.
type Order struct {
	Run, Attempt int
	Trained      bool
	// Marker stands for the run in its processes' environment, as an attempt's ID does.
	Marker string
	// Master is the first node's address, for a job that has several.
	Master string
	Port   int
	// Stop is the grace period.
	Stop *time.Duration
}

// NodeReport is all that one node has to say of a run.
type NodeReport struct {
	// Ready says that the node has written what its processes need. Nodes write the same files, so none starts before.
	Ready, Training bool
	Step            store.Step
	Peak            store.Usage
	Events          []store.Event
	// Ending is set from the first reason to end, and Done once every process has gone.
	Ending *Ending
	Done   bool
	// Signalled says that Slurm has sent the node's processes SIGTERM.
	Signalled bool
}

// ReadOrders yields each order, and is closed at the end of input.
func ReadOrders(input io.Reader) <-chan Order {
	orders := make(chan Order)
	go func() {
		defer close(orders)
		for decoder := json.NewDecoder(input); ; {
			var order Order
			if decoder.Decode(&order) != nil {
				return
			}
			orders <- order
		}
	}()
	return orders
}

func (h Handover) reportFile(run, node int) string {
	return h.Path(fmt.Sprintf("node-%d-%d", run, node))
}

// Report goes into a file, since srun would mix long lines of several nodes. The output only gets the node's number.
func (h Handover) Report(run, node int, report NodeReport, output io.Writer) error {
	if err := appendRecord(h.reportFile(run, node), report); err != nil {
		return err
	}
	_, _ = fmt.Fprintln(output, node) // the batch process reads every file once srun has gone
	return nil
}
