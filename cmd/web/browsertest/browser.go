// Package browsertest drives a headless Chromium through ChromeDriver, for tests and benchmarks.
// Both programs must be on PATH. Clicks and keys are the browser's own input events.
package browsertest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Patience bounds every wait.
const Patience = 2 * time.Minute

// WebDriver's codes for keys that are no characters.
const (
	Enter     = "\ue007"
	Escape    = "\ue00c"
	ArrowLeft = "\ue012"
)

// Browser is one window, with a profile of its own.
type Browser struct {
	// Downloads is the folder that files are saved in.
	Downloads string

	driver  *exec.Cmd
	address string
}

type object = map[string]any

// Start keeps the browser's files in dir.
func Start(dir string) (*Browser, error) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		return nil, err
	}
	b := &Browser{Downloads: filepath.Join(dir, "downloads")}
	if err := b.startDriver(dir); err != nil {
		return nil, err
	}
	args := strings.Fields(`--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
		--disable-component-update --disable-sync --no-proxy-server --window-size=1280,900`)
	// Chromium's own errands end at the resolver.
	args = append(args, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+filepath.Join(dir, "profile"))
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	var session struct{ SessionID string }
	if err := b.call(http.MethodPost, "/session", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"binary": chromium, "args": args, "prefs": object{"download.default_directory": b.Downloads}},
		"goog:loggingPrefs":  object{"browser": "SEVERE"},
		"timeouts":           object{"script": 2 * Patience.Milliseconds(), "implicit": Patience.Milliseconds()},
	}}}, &session); err != nil {
		b.Close()
		return nil, err
	}
	b.address += "/session/" + session.SessionID
	return b, nil
}

func (b *Browser) startDriver(dir string) error {
	b.driver = exec.Command("chromedriver", "--port=0")
	b.driver.Env, b.driver.SysProcAttr = append(os.Environ(), "HOME="+dir), &syscall.SysProcAttr{Setpgid: true}
	output, err := b.driver.StdoutPipe()
	if err := cmp.Or(err, b.driver.Start()); err != nil {
		return err
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if _, port, found := strings.Cut(lines.Text(), "started successfully on port "); found {
			b.address = "http://127.0.0.1:" + strings.TrimSuffix(port, ".")
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return nil
		}
	}
	return errors.Join(errors.New("chromedriver did not start"), b.driver.Wait())
}

// Close ends the browser and its driver.
func (b *Browser) Close() {
	// The kill makes up for a session that would not end.
	_ = b.call(http.MethodDelete, "", object{}, nil)
	_ = syscall.Kill(-b.driver.Process.Pid, syscall.SIGKILL)
	_ = b.driver.Wait()
}

func (b *Browser) call(method, path string, body, result any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, b.address+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		var failure struct{ Value struct{ Message string } }
		err := json.NewDecoder(response.Body).Decode(&failure)
		return errors.Join(fmt.Errorf("%s: %s", data, failure.Value.Message), err)
	}
	return json.NewDecoder(response.Body).Decode(&struct{ Value any }{result})
}

// Open goes to an address.
func (b *Browser) Open(address string) error {
	return b.call(http.MethodPost, "/url", object{"url": address}, nil)
}

// prelude gives expressions `$` and `$$` for one and all matches of a selector, and `text` for what one shows.
const prelude = `const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)], text = (s) => $(s)?.innerText ?? "";`

// Eval stores the value of a JavaScript expression, or of the promise that it gives, in result.
func (b *Browser) Eval(expression string, result any) error {
	return b.call(http.MethodPost, "/execute/sync", object{"script": prelude + "return (" + expression + ")", "args": []any{}}, result)
}

// Await returns once a JavaScript expression is true. Its error holds what the page showed instead.
func (b *Browser) Await(condition string) error {
	return b.Eval(fmt.Sprintf(`async () => {
		for (const deadline = Date.now() + %d; !(%s); await new Promise((done) => setTimeout(done, 10)))
			if (Date.now() > deadline) throw new Error("never true; the page shows:\n" + document.body.innerText.slice(0, 3000));
	})(`, Patience.Milliseconds(), condition), nil)
}

// Click waits for the first element that matches an XPath, and clicks it.
func (b *Browser) Click(xpath string) error {
	var element map[string]string
	err := b.call(http.MethodPost, "/element", object{"using": "xpath", "value": xpath}, &element)
	for _, id := range element {
		err = b.call(http.MethodPost, "/element/"+id+"/click", object{}, nil)
	}
	return err
}

// Press types keys wherever the focus is.
func (b *Browser) Press(keys string) error {
	var strokes []object
	for _, key := range keys {
		strokes = append(strokes, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	return b.call(http.MethodPost, "/actions", object{"actions": []object{{"type": "key", "id": "keyboard", "actions": strokes}}}, nil)
}

// Errors returns the console's errors since the last call, such as exceptions and breaches of the content policy.
func (b *Browser) Errors() (messages []string, err error) {
	var entries []struct{ Message string }
	err = b.call(http.MethodPost, "/se/log", object{"type": "browser"}, &entries)
	for _, entry := range entries {
		messages = append(messages, entry.Message)
	}
	return messages, err
}
