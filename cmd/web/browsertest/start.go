package browsertest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Engine is a kind of browser.
type Engine string

// The browsers that can be started.
const (
	Chromium Engine = "chromium"
	Firefox  Engine = "firefox"
)

// Start keeps the browser's files in dir. The browser can reach loopback only.
func Start(engine Engine, dir string) (*Browser, error) {
	b := &Browser{Downloads: filepath.Join(dir, "downloads"), engine: engine}
	start := b.startChromium
	if engine == Firefox {
		start = b.startFirefox
	}
	capabilities, err := start(dir)
	if err != nil {
		return nil, err
	}
	capabilities["timeouts"] = object{"script": 2 * Patience.Milliseconds(), "implicit": Patience.Milliseconds()}
	var session struct{ SessionID string }
	if err := b.call(http.MethodPost, "/session", object{"capabilities": object{"alwaysMatch": capabilities}}, &session); err != nil {
		b.Close()
		return nil, err
	}
	b.address += "/session/" + session.SessionID
	return b, nil
}

func (b *Browser) startChromium(dir string) (capabilities object, err error) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		return nil, err
	}
	args := strings.Fields(`--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
		--disable-component-update --disable-sync --no-proxy-server --window-size=1280,900`)
	// Chromium's own errands end at the resolver.
	args = append(args, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+filepath.Join(dir, "profile"))
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	return object{
		"goog:chromeOptions": object{"binary": chromium, "args": args, "prefs": object{"download.default_directory": b.Downloads}},
		"goog:loggingPrefs":  object{"browser": "SEVERE"},
	}, b.startDriver(dir, "started successfully on port ", "chromedriver", "--port=0")
}

func (b *Browser) startFirefox(dir string) (capabilities object, err error) {
	firefox, err := exec.LookPath("firefox")
	if err != nil {
		return nil, err
	}
	// The driver takes only the program itself, and conda-forge puts a script that starts it on PATH.
	if program, err := exec.LookPath(filepath.Join(filepath.Dir(firefox), "FirefoxApp", "firefox")); err == nil {
		firefox = program
	}
	prefs := object{
		"browser.download.dir": b.Downloads, "browser.download.folderList": 2, "browser.download.alwaysOpenPanel": false,
		// The driver turns off updates and telemetry. What errands are left end at the resolver.
		"network.dns.disabled": true, "network.proxy.type": 0, "network.trr.mode": 5,
		"network.captive-portal-service.enabled": false, "network.connectivity-service.enabled": false, "dom.push.connection.enabled": false,
	}
	return object{
		"moz:firefoxOptions": object{"binary": firefox, "args": []string{"--headless", "--width=1280", "--height=900"}, "prefs": prefs},
	}, b.startDriver(dir, "Listening on 127.0.0.1:", "geckodriver", "--port=0", "--websocket-port=0", "--profile-root="+dir)
}

// startDriver takes the driver's port from the line in which it follows announcement.
func (b *Browser) startDriver(dir, announcement, program string, args ...string) error {
	b.driver = exec.Command(program, args...)
	b.driver.Env, b.driver.SysProcAttr = append(os.Environ(), "HOME="+dir), &syscall.SysProcAttr{Setpgid: true}
	output, err := b.driver.StdoutPipe()
	if err != nil {
		return err
	}
	if err := b.driver.Start(); err != nil {
		return err
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if _, port, found := strings.Cut(lines.Text(), announcement); found {
			b.address = "http://127.0.0.1:" + strings.TrimSuffix(port, ".")
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return nil
		}
	}
	return errors.Join(fmt.Errorf("%s did not start", program), b.driver.Wait())
}
