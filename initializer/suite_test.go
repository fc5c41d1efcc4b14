package initializer

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer/hubtest"
)

// The tests of this file hold for every remote scheme.

func overEach(t *testing.T, starts map[string]func(*testing.T) server, test func(*testing.T, home, server)) {
	for name, start := range starts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newHome(t), start(t))
		})
	}
}

func everyScheme(t *testing.T, test func(*testing.T, home, server)) {
	overEach(t, map[string]func(*testing.T) server{"hf": hubServer, "s3": s3Server, "http": webServer}, test)
}

func folderSchemes(t *testing.T, test func(*testing.T, home, server)) {
	overEach(t, map[string]func(*testing.T) server{"hf": hubServer, "s3": s3Server}, test)
}

func (s server) holding(text string) map[string]string {
	contents := map[string]string{one: text}
	s.put(contents)
	return contents
}

func (s server) with(change func(*Request)) Request {
	req := s.request
	change(&req)
	return req
}

func (s server) offline() Request { return s.with(func(r *Request) { r.Offline = true }) }

func TestASecondFetchDownloadsNothing(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		want := s.holding("content")
		first := h.gives(s.request, want)
		assert.Equal(t, Record{URI: s.request.URI, Revision: first.Record.Revision, Tree: first.Record.Tree, Files: 1, Bytes: 7, Downloaded: 7}, first.Record)
		assert.NotEmpty(t, first.Record.Revision)
		assert.Contains(t, first.log, `fetched "data.bin"`)
		s.Reset()
		second := h.gives(s.request, want)
		first.Record.Downloaded = 0
		assert.Equal(t, first.Record, second.Record)
		assert.Len(t, s.Requests(), 1)
		assert.Contains(t, second.log, "reused 1 file")
		assert.Empty(t, second.Notices)
	})
}

func TestAChangedSourceIsFetchedAgain(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		before := h.gives(s.request, s.holding("before"))
		after := h.gives(s.request, s.holding("after!"))
		assert.NotEqual(t, before.Record.Revision, after.Record.Revision)
		assert.Equal(t, "before", read(t, before.dir)[one])
	})
}

func TestOnlyChangedFilesAreDownloaded(t *testing.T) {
	folderSchemes(t, func(t *testing.T, h home, s server) {
		want := named("a b+c.txt", "deep/er/é#?%41.txt", "same.bin", "gone.txt")
		want["empty"] = ""
		s.put(want)
		h.gives(s.request, want)
		want = maps.Clone(want)
		delete(want, "gone.txt")
		want["a b+c.txt"] = "new"
		s.put(want)
		assert.EqualValues(t, len("new"), h.gives(s.request, want).Record.Downloaded)
	})
}

func TestTheCacheStandsInForAnUnreachableSource(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		want := s.holding("content")
		revision := h.gives(s.request, want).Record.Revision
		h.quickRetry.ResponseTimeout = 50 * time.Millisecond
		for _, breakIt := range []func(){
			func() { answerAll(s.Wire, hubtest.Fault{Status: 503}) },
			func() { answerAll(s.Wire, hubtest.Fault{Status: 429, Header: http.Header{"Retry-After": {"3600"}}}) },
			func() { answerAll(s.Wire, hubtest.Fault{Hang: true}) },
			s.close,
		} {
			breakIt()
			got := h.gives(s.request, want)
			require.Len(t, got.Notices, 1)
			assert.Contains(t, got.Notices[0], "is unreachable; using cached revision "+revision)
			assert.LessOrEqual(t, strings.Count(got.log, "trying again"), 1)
		}
		assert.Contains(t, h.fails(s.with(func(r *Request) { r.Refresh = true })), "check the address and the network")
	})
}

func TestAWholeRevisionOutlivesAFailedUpdate(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		old := s.holding("old")
		h.fetch(s.request)
		s.holding("newer")
		spoilAlways(s.Wire, one, hubtest.Fault{Status: 503})
		h.fails(s.request)
		h.gives(s.offline(), old)
	})
}

func TestARefusalIsNeverAnsweredFromTheCache(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		h.gives(s.request, s.holding("content"))
		for _, status := range []int{401, 403, 404} {
			answerAll(s.Wire, hubtest.Fault{Status: status})
			assert.Contains(t, h.fails(s.request), http.StatusText(status))
		}
	})
}

func TestOfflineMakesNoRequest(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		want := s.holding("content")
		assert.Equal(t, []string{"dataset " + s.request.URI + " (never fetched)"}, h.Missing(s.request))
		assert.Contains(t, h.fails(s.offline()), "--offline")
		assert.Empty(t, s.Requests())
		h.fetch(s.request)
		s.Reset()
		assert.Empty(t, h.Missing(s.request))
		h.gives(s.offline(), want)
		h.forget("content")
		assert.Len(t, h.Missing(s.request), 1)
		assert.Contains(t, h.fails(s.offline()), one)
		assert.Empty(t, s.Requests())
		h.gives(s.request, want)
	})
}

func TestAWriteThroughOneJobsFileDoesNotReachTheNext(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		want := s.holding("content")
		first := h.fetch(s.request)
		require.NoError(t, os.Chmod(filepath.Join(first.dir, one), 0o644))
		write(t, first.dir, map[string]string{one: "spoilt!"})
		h.gives(s.request, want)
	})
}

func TestAPinGivesTheSameBytesOrFails(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		old := s.holding("old")
		record := h.fetch(s.request).Record
		pinned := s.with(func(r *Request) { r.Pinned = &record })
		h.forget("old")
		assert.Len(t, h.Missing(pinned), 1)
		assert.Equal(t, record, h.gives(pinned, old).Record)
		assert.Equal(t, record, newHome(t).gives(pinned, old).Record, "even the list of files may be lost")

		h.gives(s.request, s.holding("new"))
		s.Reset()
		assert.Empty(t, h.Missing(pinned))
		assert.Equal(t, record.Tree, h.gives(pinned, old).Record.Tree)
		assert.Empty(t, s.Requests())

		h.forget("old")
		if strings.HasPrefix(pinned.URI, "hf:") {
			h.gives(pinned, old) // only the Hub keeps its past
		} else {
			assert.Regexp(t, `has changed.*"data.bin"`, h.fails(pinned))
			assert.Contains(t, newHome(t).fails(pinned), "has changed")
		}
		h.gives(s.offline(), map[string]string{one: "new"})
	})
}

func TestAFileThatChangesMidwayIsNotSpliced(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		versions := []string{strings.Repeat("a", 100_000), strings.Repeat("b", 100_000)}
		s.holding(versions[0])
		downloads := 0
		s.SetFault(func(r hubtest.Request) (fault hubtest.Fault) {
			if carries(r, one) {
				if downloads++; downloads == 1 {
					fault.CutAfter = 60_000
				} else if downloads == 2 {
					s.holding(versions[1])
				}
			}
			return fault
		})
		got := read(t, h.fetch(s.request).dir)[one]
		assert.True(t, got == versions[0] || got == versions[1])
	})
}

func TestIgnorePatternsMeanTheSameEverywhere(t *testing.T) {
	test := func(t *testing.T, h home, s server) {
		s.put(named("a.pt", "sub/b.pt", "c.json"))
		ignoring := func(kind Kind, patterns ...string) Request {
			return s.with(func(r *Request) { r.Kind, r.Ignore = kind, patterns })
		}
		assert.Contains(t, h.gives(ignoring(Dataset, "*.pt"), named("c.json")).log, `skipped (ignored): "a.pt", "sub/b.pt"`)
		h.gives(ignoring(Dataset, "sub/"), named("a.pt", "c.json"))
		assert.Contains(t, h.fails(ignoring(Dataset, "*")), `ignoring "*" leaves no file`)
		assert.Contains(t, h.fails(ignoring(Model, "*.md", "*.pt")), `ignoring "*.pt" leaves no weight file`)
	}
	folderSchemes(t, test)

	h, dir := newHome(t), write(t, t.TempDir(), named("a.pt", "sub/b.pt", "c.json"))
	ignoring := func(kind Kind, patterns ...string) Request { return Request{Kind: kind, URI: dir, Ignore: patterns} }
	h.freezesAll(ignoring(Dataset, "*.pt"), named("c.json"))
	h.freezesAll(ignoring(Dataset, "sub/"), named("a.pt", "c.json"))
	assert.Contains(t, h.refuses(ignoring(Dataset, "*")), `ignoring "*" leaves no file`)
	assert.Contains(t, h.refuses(ignoring(Model, "*.md", "*.pt")), `ignoring "*.pt" leaves no weight file`)
}

func TestFetchingNothingFails(t *testing.T) {
	folderSchemes(t, func(t *testing.T, h home, s server) {
		s.put(nil)
		assert.Contains(t, h.fails(s.request), "check the path")
	})
	everyScheme(t, func(t *testing.T, h home, s server) {
		s.holding("")
		assert.Contains(t, h.fails(s.request), "is empty")
	})
}

func TestARemoteNameCannotLeaveItsFolder(t *testing.T) {
	folderSchemes(t, func(t *testing.T, h home, s server) {
		for _, name := range []string{"../outside", "a/../../outside", "/outside"} {
			s.put(named("fine.txt", name))
			assert.Contains(t, h.fails(s.request), "not a safe file name")
		}
		s.put(named("a", "a/b"))
		assert.Contains(t, h.fails(s.request), "both a file and a folder")
	})
}

func TestCredentialsStayWithTheirHostAndOutOfEverythingKept(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		const secret = "s3cr3t"
		want := s.holding("content")
		var elsewhere hubtest.Wire
		address, _ := serve(t, elsewhere.Wrap(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
			out.Header().Set("ETag", `"9a0364b9e99bb480dd25e1f0284c8555"`)
			_, _ = io.WriteString(out, "content") // the client checks what arrives
		})))
		req := s.request
		if req.Env == nil {
			req.URI = strings.Replace(req.URI, "//", "//user:"+secret+"@", 1) + "?key=" + secret
		} else {
			maps.Copy(req.Env, map[string]string{"ACCESS_TOKEN": secret, "ACCESS_KEY_ID": "id", "SECRET_ACCESS_KEY": secret, "SESSION_TOKEN": secret})
		}
		spoil(s.Wire, one, hubtest.Fault{Status: http.StatusFound, Header: http.Header{"Location": {address}}})
		got := h.gives(req, want)
		assert.NotEmpty(t, s.Requests()[0].Header.Get("Authorization"))
		require.Len(t, elsewhere.Requests(), 1)
		assert.Equal(t, http.Header{"User-Agent": {"handcar"}, "Accept-Encoding": {"identity"}}, elsewhere.Requests()[0].Header)

		s.close()
		kept, err := json.Marshal([]any{got.Result, got.log, read(t, h.home), h.fetch(req).log, newHome(t).fails(req), newHome(t).Missing(req)})
		require.NoError(t, err)
		assert.NotContains(t, string(kept), secret)
	})
}
