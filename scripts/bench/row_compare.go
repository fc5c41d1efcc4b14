package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/bits"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/encoding/protowire"

	"handcar/cmd/web/browsertest"
)

// eventFile is a noisy loss curve, in the records that PyTorch's SummaryWriter writes.
func eventFile(run, points int) string {
	var file []byte
	castagnoli, noise := crc32.MakeTable(crc32.Castagnoli), rand.New(rand.NewPCG(uint64(run), 0))
	appendChecked := func(data []byte) {
		file = binary.LittleEndian.AppendUint32(append(file, data...), bits.RotateLeft32(crc32.Checksum(data, castagnoli), -15)+0xa282ead8)
	}
	field := func(to []byte, number protowire.Number, content []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(to, number, protowire.BytesType), content)
	}
	// Handcar takes only what was logged since the job began.
	start := float64(time.Now().Add(time.Minute).Unix())
	addEvent := func(step int, number protowire.Number, content []byte) {
		event := protowire.AppendFixed64(protowire.AppendTag(nil, 1, protowire.Fixed64Type), math.Float64bits(start+float64(step)/100))
		event = field(protowire.AppendVarint(protowire.AppendTag(event, 2, protowire.VarintType), uint64(step)), number, content)
		appendChecked(binary.LittleEndian.AppendUint64(nil, uint64(len(event))))
		appendChecked(event)
	}
	addEvent(0, 3, []byte("brain.Event:2"))
	for step := 1; step <= points; step++ {
		loss := 0.2 + float64(run)/100 + 3*math.Exp(-float64(step*(5+run))/float64(2*points)) + noise.NormFloat64()/30
		value := protowire.AppendFixed32(protowire.AppendTag(field(nil, 1, []byte("loss")), 2, protowire.Fixed32Type), math.Float32bits(float32(loss)))
		addEvent(step, 5, field(nil, 1, value))
	}
	return string(file)
}

const eventFileName = "events.out.tfevents.1800000000.bench"

func runName(index int) string { return fmt.Sprintf("run-%02d", index) }

// startTensorBoard returns once it serves. It has its defaults, and so its fast reader.
func (b *bench) startTensorBoard(logs string) (address string, stop func()) {
	server := b.command(b.peer("tensorboard"), "--logdir", logs, "--host", "127.0.0.1", "--port", "0")
	printed := must(server.StderrPipe())
	check(server.Start())
	stop = func() {
		_ = server.Process.Signal(os.Interrupt) // an interrupted benchmark has ended it already
		_ = server.Wait()
	}
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		if _, rest, found := strings.Cut(lines.Text(), " at http://"); found {
			go func() { _, _ = io.Copy(io.Discard, printed) }()
			return "http://" + strings.Fields(rest)[0], stop
		}
	}
	stop()
	panic(failure{errors.New("TensorBoard did not start")})
}

// lastStep is how far TensorBoard has read a run.
func lastStep(address, run string) int {
	answer, err := http.Get(address + "data/plugin/scalars/scalars?tag=loss&run=" + run)
	check(err)
	defer answer.Body.Close()
	var points [][3]float64
	if json.NewDecoder(answer.Body).Decode(&points) != nil || len(points) == 0 {
		return 0
	}
	return int(points[len(points)-1][1])
}

func compareRow(b *bench) []comparison {
	runs, points, h := b.size(50, 5), b.size(100_000, 2000), b.newHome()
	var view strings.Builder
	for i := range runs {
		name := runName(i)
		events := b.write("logs/"+name+"/"+eventFileName, eventFile(i, points))
		run(h.handcar("run", "--name", name, "--", "cp", events, "."))
		stored := bytes.Count(output(h.handcar("metrics", name, "-o", "csv")), []byte("\nloss,"))
		expect(stored == points, "%d of %d points were stored", stored, points)
		fmt.Fprintf(&view, "&job=default/%s", name)
	}
	browser := must(browsertest.Start(browsertest.Chromium, b.mkdir("browser")))
	b.onClose(browser.Close)

	byHandcar := func() time.Duration {
		check(browser.Open("about:blank"))
		start := time.Now()
		link, stop := h.startPage()
		defer stop()
		check(browser.Open(link + "/compare?" + view.String()[1:]))
		awaitFrame(browser, fmt.Sprintf(`$$("[data-key=loss] .curve").length === %d`, runs))
		return time.Since(start)
	}
	byTensorBoard := func() time.Duration {
		check(browser.Open("about:blank"))
		start := time.Now()
		address, stop := b.startTensorBoard(b.path("logs"))
		defer stop()
		// Its page loads while the files are read. Left alone, it would fetch the rest only after 30 s.
		check(browser.Open(address))
		for i := range runs {
			b.await("TensorBoard has read every run", 100*time.Millisecond, func() bool { return lastStep(address, runName(i)) == points })
		}
		// The card's table has a row for each curve, with its last step.
		drawn := fmt.Sprintf(`$$("scalar-card-data-table tb-data-table-content-row").filter((row) => row.textContent.includes(%q)).length === %d`, humanize.Comma(int64(points)), runs)
		check(browser.Await(`$(".reload-button:enabled:not(.loading)")`))
		check(browser.Eval(drawn+` || $(".reload-button").click()`, nil))
		awaitFrame(browser, drawn)
		return time.Since(start)
	}
	took := b.takeTurns(5, byHandcar, byTensorBoard)
	work := fmt.Sprintf("From starting the server to a drawn comparison of %d runs of %s points", runs, humanize.Comma(int64(points)))
	return []comparison{{work, took[0], "TensorBoard", took[1], target{faster: 5}}}
}
