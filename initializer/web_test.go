package initializer

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"handcar/initializer/hubtest"
)

func TestAHashPinIsEnforcedAndThenNeedsNoRequest(t *testing.T) {
	h, s := newHome(t), webServer(t)
	want := s.holding("content")
	pinnedTo := func(text string) Request {
		return s.with(func(r *Request) { r.URI += "#sha256=" + strings.ToUpper(sha256Of(text)) })
	}
	assert.Contains(t, h.fails(pinnedTo("other")), "its sha256 is "+sha256Of("content")+", not "+sha256Of("other"))
	h.gives(pinnedTo("content"), want)

	other := newHome(t)
	other.freezesAll(fromPath(write(t, t.TempDir(), want)), want)
	s.Reset()
	h.gives(pinnedTo("content"), want)
	other.gives(pinnedTo("content"), want)
	assert.Empty(t, s.Requests())
}

func TestServersThatDescribeAFilePoorlyStillGiveItsLatestBytes(t *testing.T) {
	var tags atomic.Int64
	for name, describe := range map[string]func(http.Header){
		"no validator":             func(http.Header) {},
		"changed this very second": func(h http.Header) { h["Date"], h["Last-Modified"] = []string{longAgo}, []string{longAgo} },
		"a new tag every time":     func(h http.Header) { h.Set("ETag", fmt.Sprint(tags.Add(1))) },
	} {
		t.Run(name, func(t *testing.T) {
			var text atomic.Value
			var wire hubtest.Wire
			address, stop := serve(t, wire.Wrap(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
				if in.Method != http.MethodGet {
					out.WriteHeader(http.StatusNotImplemented)
					return
				}
				describe(out.Header())
				fmt.Fprint(out, text.Load()) // long enough to be sent with no length
			})))
			h, req := newHome(t), Request{Kind: Dataset, URI: address + "/" + one}
			for _, letter := range []string{"a", "b"} {
				text.Store(strings.Repeat(letter, 100_000))
				spoil(&wire, one, hubtest.Fault{}, hubtest.Fault{CutAfter: 60_000})
				h.gives(req, map[string]string{one: text.Load().(string)})
			}
			stop()
			assert.NotEmpty(t, h.gives(req, map[string]string{one: text.Load().(string)}).Notices)
		})
	}
}

const longAgo = "Mon, 01 Jan 2024 00:00:00 GMT"

func TestADateServesAsAVersion(t *testing.T) {
	address, _ := serve(t, http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		http.ServeContent(out, in, "", time.Unix(1e9, 0), strings.NewReader("content"))
	}))
	h, req := newHome(t), Request{Kind: Dataset, URI: address + "/my%20data.csv?download=true"}
	h.fetch(req)
	assert.Zero(t, h.gives(req, map[string]string{"my data.csv": "content"}).Record.Downloaded)
}
