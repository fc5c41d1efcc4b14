//go:build real

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/cmd/web/browsertest"
)

// visitor is a browser on a sandbox's page. Its conditions are JavaScript, as browsertest takes it.
type visitor struct {
	*sandbox
	browser *browsertest.Browser
	// link is what `handcar ui` printed, and address the same without the token.
	link, address string
	server        *os.Process
	stopServer    func()
}

func newVisitor(s *sandbox, engine browsertest.Engine) *visitor {
	v := &visitor{sandbox: s}
	v.startServer()
	var err error
	v.browser, err = browsertest.Start(engine, s.t.TempDir())
	require.NoError(s.t, err, "the test needs %s and its driver on PATH", engine)
	s.t.Cleanup(v.browser.Close)
	return v
}

func (v *visitor) startServer() {
	server := v.command("ui")
	printed, err := server.StdoutPipe()
	v.must(err)
	v.must(server.Start())
	v.server, v.stopServer = server.Process, sync.OnceFunc(func() {
		assert.NoError(v.t, server.Process.Signal(syscall.SIGCONT))
		assert.NoError(v.t, server.Process.Signal(os.Interrupt))
		assert.NoError(v.t, server.Wait())
	})
	v.t.Cleanup(v.stopServer)
	line, err := bufio.NewReader(printed).ReadString('\n')
	v.must(err)
	v.link = strings.TrimSpace(line)
	v.address, _, _ = strings.Cut(v.link, "#")
}

func (v *visitor) must(err error) {
	v.t.Helper()
	require.NoError(v.t, err)
}

func (v *visitor) visit(view string) { v.t.Helper(); v.must(v.browser.Open(v.address + view)) }
func (v *visitor) until(is string)   { v.t.Helper(); v.must(v.browser.Await(is)) }
func (v *visitor) press(keys string) { v.t.Helper(); v.must(v.browser.Press(keys)) }

// click takes a path such as main//button, and the element's whole text.
func (v *visitor) click(path, text string) {
	v.t.Helper()
	v.must(v.browser.Click(fmt.Sprintf("//%s[normalize-space()='%s']", path, text)))
}

func (v *visitor) value(expression string) (value any) {
	v.t.Helper()
	v.must(v.browser.Eval(expression, &value))
	return value
}

// sees waits until the first element that matches the selector shows each of the texts.
func (v *visitor) sees(selector string, texts ...string) {
	v.t.Helper()
	quoted, err := json.Marshal(texts)
	v.must(err)
	v.until(fmt.Sprintf("%s.every((wanted) => text(%q).includes(wanted))", quoted, selector))
}

// lists waits until the table has just these jobs, in this order.
func (v *visitor) lists(names string) {
	v.t.Helper()
	v.until(fmt.Sprintf(`$$("tbody a.name").map((link) => link.textContent).join(" ") === %q`, names))
}

// clickOn takes a CSS selector, for what has no text of its own.
func (v *visitor) clickOn(selector string) {
	v.t.Helper()
	v.until(fmt.Sprintf("$(%q)", selector))
	v.value(fmt.Sprintf("$(%q).click()", selector))
}

// fill replaces what a field holds, as pasting does.
func (v *visitor) fill(selector, text string) {
	v.t.Helper()
	v.until(fmt.Sprintf("$(%q)", selector))
	v.value(fmt.Sprintf(`Object.assign($(%q), {value: %q}).dispatchEvent(new Event("input"))`, selector, text))
}

// pointAt moves the mouse to a place in an element, given as shares of its width and height.
func (v *visitor) pointAt(selector string, across, down float64) {
	v.t.Helper()
	v.until(fmt.Sprintf("$(%q)", selector))
	var box struct{ Left, Top, Width, Height float64 }
	v.must(v.browser.Eval(fmt.Sprintf(`($(%q).scrollIntoView({block: "center"}), $(%[1]q).getBoundingClientRect().toJSON())`, selector), &box))
	v.must(v.browser.Point(int(box.Left+across*box.Width), int(box.Top+down*box.Height)))
}

// whileHidden does something while another tab is in front.
func (v *visitor) whileHidden(do func()) {
	v.t.Helper()
	v.value(`(localStorage.removeItem("hidden"), document.addEventListener("visibilitychange", () => localStorage.setItem("hidden", document.hidden)))`)
	show, err := v.browser.Hide()
	v.must(err)
	// A browser may take a moment to tell the page. The tab in front shares its storage.
	v.visit("css/base.css")
	v.until(`localStorage.getItem("hidden") === "true"`)
	do()
	v.must(show())
	v.until(`!document.hidden`)
}

// consoleIsClean allows only errors that hold one of these texts, such as a status that was provoked.
func (v *visitor) consoleIsClean(expected ...string) {
	v.t.Helper()
	failures, err := v.browser.Errors()
	v.must(err)
	require.Empty(v.t, slices.DeleteFunc(failures, func(failure string) bool {
		return slices.ContainsFunc(expected, func(text string) bool { return strings.Contains(failure, text) })
	}))
}
