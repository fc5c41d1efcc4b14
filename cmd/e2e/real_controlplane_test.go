//go:build real

package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// controlPlane is Kubernetes on loopback: etcd, the API server, the Job controller and the garbage
// collector, with Trainer's and JobSet's own webhooks and controllers. Only its one node is a stand-in.
type controlPlane struct {
	t          *testing.T
	s          *sandbox
	url, token string
	client     *http.Client
	// certificate is httptest's, which is good for 127.0.0.1. All the servers use it.
	certificate []byte
	node        *standInNode
	lostServer  atomic.Bool
}

func clusterTool(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(os.Getenv("HANDCAR_TOOLS"), "real-cluster", "bin", name)
	require.FileExists(t, path, "`make test-real` installs it and sets HANDCAR_TOOLS")
	return path
}

func unusedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return strings.TrimSpace(string(output))
}

// buildControllers works on a copy of go.mod, and leaves the bulk of the libraries unoptimised, which compiles sooner.
func (p *controlPlane) buildControllers() string {
	p.s.write(p.s.outside("go.sum"), p.s.read(repository, "go.sum"))
	args := []string{"build", "-mod=mod", "-modfile", p.s.write(p.s.outside("go.mod"), p.s.read(repository, "go.mod")), "-ldflags=-s -w"}
	for _, bulk := range strings.Fields(`k8s.io/client-go/informers k8s.io/client-go/kubernetes k8s.io/client-go/listers
		k8s.io/client-go/applyconfigurations sigs.k8s.io/controller-runtime`) {
		args = append(args, "-gcflags="+bulk+"/...=-N -l")
	}
	goCommand(p.t, append(args, "-o", p.s.outside("controllers"), "./testdata/controllers")...)
	return p.s.outside("controllers")
}

func startControlPlane(t *testing.T) *controlPlane {
	s := newSandbox(t)
	p := &controlPlane{t: t, s: s, token: rand.Text()}
	p.node = newStandInNode(p)
	kubelet := httptest.NewTLSServer(p.node)
	t.Cleanup(kubelet.Close)
	p.client, p.certificate = kubelet.Client(), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: kubelet.Certificate().Raw})
	keyBytes, err := x509.MarshalPKCS8PrivateKey(kubelet.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	certificate := s.write(s.outside("tls.crt"), string(p.certificate))
	key := s.write(s.outside("tls.key"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes})))

	etcd, peer, port := "http://127.0.0.1:"+unusedPort(t), "http://127.0.0.1:"+unusedPort(t), unusedPort(t)
	p.url = "https://127.0.0.1:" + port
	p.start(clusterTool(t, "etcd"), "--data-dir", s.outside("etcd"), "--unsafe-no-fsync", "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	p.start(clusterTool(t, "kube-apiserver"), "--etcd-servers", etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", port,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/16", "--tls-cert-file", certificate, "--tls-private-key-file", key,
		"--service-account-issuer=handcar", "--service-account-key-file", key, "--service-account-signing-key-file", key,
		"--token-auth-file", s.write(s.outside("tokens.csv"), p.token+",tester,1,system:masters\n"),
		"--disable-admission-plugins=ServiceAccount", "--enable-priority-and-fairness=false", "--kubelet-preferred-address-types=InternalIP")
	controllers := p.buildControllers()
	p.await("the API server is ready", func() bool { return p.call(http.MethodGet, "/readyz", nil, nil) == nil })

	module := func(name string) string { return goCommand(t, "list", "-m", "-f", "{{.Dir}}", name) }
	trainer, jobset := module("github.com/kubeflow/trainer/v2"), module("sigs.k8s.io/jobset")
	for _, path := range []string{
		trainer + "/manifests/base/crds/trainer.kubeflow.org_trainjobs.yaml",
		trainer + "/manifests/base/crds/trainer.kubeflow.org_trainingruntimes.yaml",
		trainer + "/manifests/base/crds/trainer.kubeflow.org_clustertrainingruntimes.yaml",
		jobset + "/config/components/crd/bases/jobset.x-k8s.io_jobsets.yaml",
	} {
		definition, err := yaml.YAMLToJSON([]byte(s.read(path)))
		require.NoError(t, err)
		require.NoError(t, p.call(http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json.RawMessage(definition), nil))
	}
	kubeconfig := p.kubeconfig(s, "default")
	// The controllers, like kubectl, find kinds by discovery, which lags behind serving them.
	p.await("the new kinds can be discovered", func() bool {
		return s.finish(s.program(clusterTool(t, "kubectl"), "get", "trainjobs,trainingruntimes,clustertrainingruntimes,jobsets")).code == 0
	})
	webhooks := unusedPort(t)
	p.start(controllers, kubeconfig, webhooks, s.root)
	p.start(clusterTool(t, "kube-controller-manager"), "--kubeconfig", kubeconfig, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=500",
		"--controllers=job-controller,garbage-collector-controller,persistentvolumeclaim-protection-controller")
	p.await("the webhooks are served", func() bool {
		answer, err := p.client.Get("https://127.0.0.1:" + webhooks)
		return err == nil && answer.Body.Close() == nil
	})
	p.registerWebhooks("trainer", s.read(trainer, "manifests/base/webhook/manifests.yaml"), webhooks)
	p.registerWebhooks("jobset", s.read(jobset, "config/components/webhook/manifests.yaml"), webhooks)
	p.node.start(kubelet.Listener.Addr().(*net.TCPAddr).Port)
	return p
}

// start runs a server until the test ends, and shows the end of its log if the test has failed.
func (p *controlPlane) start(program string, args ...string) {
	log, err := os.Create(p.s.outside(filepath.Base(program) + ".log"))
	require.NoError(p.t, err)
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.s.root, slices.Concat(p.s.env, []string{"GOGC=400"}), log, log
	require.NoError(p.t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		p.lostServer.Store(true)
		close(ended)
	}()
	p.t.Cleanup(func() {
		_, _, _ = cmd.Process.Kill(), <-ended, log.Close()
		if text := p.s.read(log.Name()); p.t.Failed() {
			p.t.Logf("%s:\n%s", filepath.Base(program), text[max(0, len(text)-1000):])
		}
	})
}

func (p *controlPlane) await(what string, holds func() bool) {
	p.s.eventually(what, func() bool {
		require.False(p.t, p.lostServer.Load(), "a server ended before %s", what)
		return holds()
	})
}

// registerWebhooks takes a project's own configuration, with loopback in place of its Service.
func (p *controlPlane) registerWebhooks(name, manifests, port string) {
	for _, document := range strings.Split(manifests, "---\n")[1:] {
		var configuration struct {
			APIVersion string           `json:"apiVersion"`
			Kind       string           `json:"kind"`
			Metadata   map[string]any   `json:"metadata"`
			Webhooks   []map[string]any `json:"webhooks"`
		}
		require.NoError(p.t, yaml.Unmarshal([]byte(document), &configuration))
		configuration.Metadata["name"] = name
		for _, hook := range configuration.Webhooks {
			path := hook["clientConfig"].(map[string]any)["service"].(map[string]any)["path"].(string)
			hook["clientConfig"], hook["timeoutSeconds"] = map[string]any{"url": "https://127.0.0.1:" + port + path, "caBundle": p.certificate}, 30
		}
		require.NoError(p.t, p.call(http.MethodPost, "/apis/"+configuration.APIVersion+"/"+strings.ToLower(configuration.Kind)+"s", configuration, nil))
	}
}

// kubeconfig gives the sandbox the context "lab", whose token comes from a credential plugin.
func (p *controlPlane) kubeconfig(s *sandbox, namespace string) string {
	credential := s.write(s.outside("credential.json"), fmt.Sprintf(`{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":%q}}`, p.token))
	path := s.write(s.outside("kubeconfig"), fmt.Sprintf(`
apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: me, user: {exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: cat, args: [%q]}}}]
contexts: [{name: lab, context: {cluster: lab, user: me, namespace: %s}}]
`, p.url, p.s.outside("tls.crt"), credential, namespace))
	s.setenv("KUBECONFIG", path)
	return path
}

// call makes one request as the administrator. A PATCH is a merge patch.
func (p *controlPlane) call(method, path string, body, result any) error {
	var content io.Reader
	if body != nil {
		data, err := json.Marshal(body)
		if content = bytes.NewReader(data); err != nil {
			return err
		}
	}
	request, err := http.NewRequest(method, p.url+path, content)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+p.token)
	if request.Header.Set("Content-Type", "application/json"); method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	answer, err := p.client.Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	data, err := io.ReadAll(answer.Body)
	if answer.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, path, data)
	}
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(data, result)
}
