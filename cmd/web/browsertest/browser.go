// Package browsertest drives a headless browser through WebDriver, for tests and benchmarks. The browser
// and its driver must be on PATH. Clicks and keys are the browser's own input events.
package browsertest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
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

	engine  Engine
	driver  *exec.Cmd
	address string
}

type object = map[string]any

// Close ends the browser and its driver.
func (b *Browser) Close() {
	// The kill makes up for a session that would not end.
	_ = b.call(http.MethodDelete, "", object{}, nil)
	_ = syscall.Kill(-b.driver.Process.Pid, syscall.SIGKILL)
	_ = b.driver.Wait()
}

func (b *Browser) call(method, path string, body, result any) error {
	var data []byte
	var err error
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequest(method, b.address+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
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

// Point moves the mouse to a place in the window, in pixels.
func (b *Browser) Point(x, y int) error {
	move := object{"type": "pointerMove", "x": x, "y": y}
	return b.call(http.MethodPost, "/actions", object{"actions": []object{{"type": "pointer", "id": "mouse", "actions": []object{move}}}}, nil)
}

// Reload and Back do as the browser's buttons do.
func (b *Browser) Reload() error { return b.call(http.MethodPost, "/refresh", object{}, nil) }
func (b *Browser) Back() error   { return b.call(http.MethodPost, "/back", object{}, nil) }

// Resize sets the size of the window.
func (b *Browser) Resize(width, height int) error {
	return b.call(http.MethodPost, "/window/rect", object{"width": width, "height": height}, nil)
}

// Hide puts a blank tab in front of the page's. The function that it returns closes that tab again.
func (b *Browser) Hide() (show func() error, err error) {
	var page string
	var blank struct{ Handle string }
	if err := b.call(http.MethodGet, "/window", nil, &page); err != nil {
		return nil, err
	}
	if err := b.call(http.MethodPost, "/window/new", object{"type": "tab"}, &blank); err != nil {
		return nil, err
	}
	return func() error {
		if err := b.call(http.MethodDelete, "/window", object{}, nil); err != nil {
			return err
		}
		return b.call(http.MethodPost, "/window", object{"handle": page}, nil)
	}, b.call(http.MethodPost, "/window", object{"handle": blank.Handle}, nil)
}

// Errors returns the console's errors since the last call, such as exceptions and breaches of the content
// policy. Only Chromium's driver gives them.
func (b *Browser) Errors() (messages []string, err error) {
	if b.engine != Chromium {
		return nil, nil
	}
	var entries []struct{ Message string }
	err = b.call(http.MethodPost, "/se/log", object{"type": "browser"}, &entries)
	for _, entry := range entries {
		messages = append(messages, entry.Message)
	}
	return messages, err
}
