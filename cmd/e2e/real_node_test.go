//go:build real

package e2e

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"handcar/spec"
	"handcar/venv/indextest"
)

// standInNode plays the scheduler and the kubelet of a node with no GPU. A pod is a local process, a
// volume is a folder, and an image is one of this machine's Pythons.
type standInNode struct {
	*controlPlane
	// index is where the node's pip looks, and rendezvous stands in for port 29500.
	index      *indextest.Index
	rendezvous string

	mutex sync.Mutex
	pods  map[types.UID]*localPod
	work  sync.WaitGroup
}

type localPod struct {
	path      string
	cmd       *exec.Cmd
	lines     []stampedLine
	ended     bool
	signalled time.Time
}

type stampedLine struct {
	time time.Time
	text string
}

func newStandInNode(p *controlPlane) *standInNode {
	return &standInNode{controlPlane: p, index: indextest.Start(p.t), rendezvous: unusedPort(p.t), pods: map[types.UID]*localPod{}}
}

func (n *standInNode) start(port int) {
	require.NoError(n.t, n.call(http.MethodPost, "/api/v1/nodes", corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "local"}, Status: corev1.NodeStatus{
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(port)}},
	}}, nil))
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			var pods corev1.PodList
			assert.NoError(n.t, n.call(http.MethodGet, "/api/v1/pods", nil, &pods))
			for _, pod := range pods.Items {
				n.sync(pod)
			}
			select {
			case <-stop:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
	n.t.Cleanup(func() {
		close(stop)
		<-stopped
		n.mutex.Lock()
		for _, pod := range n.pods {
			if !pod.ended {
				_ = syscall.Kill(-pod.cmd.Process.Pid, syscall.SIGKILL)
			}
		}
		n.mutex.Unlock()
		n.work.Wait()
	})
}

func (n *standInNode) volume(namespace, claim string) string {
	return n.s.outside(filepath.Join("volumes", namespace, claim))
}

// sync passes over failed requests, which concern a pod that has just gone or are made again.
func (n *standInNode) sync(pod corev1.Pod) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	path, local := "/api/v1/namespaces/"+pod.Namespace+"/pods/"+pod.Name, n.pods[pod.UID]
	_, wantsGPU := pod.Spec.Containers[0].Resources.Limits["nvidia.com/gpu"]
	switch {
	case pod.DeletionTimestamp != nil && (local == nil || local.ended):
		_ = n.call(http.MethodDelete, path+"?gracePeriodSeconds=0", nil, nil)
	case pod.DeletionTimestamp != nil && local.signalled.IsZero():
		local.signalled = time.Now()
		_ = local.cmd.Process.Signal(syscall.SIGTERM)
	case pod.DeletionTimestamp != nil && time.Now().After(pod.DeletionTimestamp.Time):
		_ = syscall.Kill(-local.cmd.Process.Pid, syscall.SIGKILL)
	case wantsGPU:
		n.report(path, corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "Insufficient nvidia.com/gpu"},
		}})
	case local == nil:
		// As a kubelet does, it waits for a missing ConfigMap, Secret or claim.
		if cmd, err := n.command(pod); err == nil && n.call(http.MethodPost, path+"/binding", corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: "local"},
		}, nil) == nil {
			n.run(pod, &localPod{path: path, cmd: cmd})
		}
	}
}

func (n *standInNode) report(path string, status corev1.PodStatus) {
	_ = n.call(http.MethodPatch, path+"/status", map[string]any{"status": status}, nil)
}

func (n *standInNode) run(pod corev1.Pod, local *localPod) {
	output, err := local.cmd.StdoutPipe()
	local.cmd.Stderr = local.cmd.Stdout
	if !assert.NoError(n.t, errors.Join(err, local.cmd.Start())) {
		return
	}
	n.pods[pod.UID] = local
	started := metav1.Now()
	report := func(phase corev1.PodPhase, state corev1.ContainerState) {
		n.report(local.path, corev1.PodStatus{Phase: phase, StartTime: &started, ContainerStatuses: []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: state}}})
	}
	report(corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}})
	n.work.Go(func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			n.mutex.Lock()
			local.lines = append(local.lines, stampedLine{time.Now(), lines.Text()})
			n.mutex.Unlock()
		}
		phase, code := corev1.PodSucceeded, 0
		if local.cmd.Wait() != nil {
			status := local.cmd.ProcessState.Sys().(syscall.WaitStatus)
			if phase, code = corev1.PodFailed, status.ExitStatus(); status.Signaled() {
				code = 128 + int(status.Signal())
			}
		}
		n.mutex.Lock()
		defer n.mutex.Unlock()
		report(phase, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: int32(code), StartedAt: started, FinishedAt: metav1.Now()}})
		local.ended = true
	})
}

// command returns the container's process, with folders of this machine in place of its mounts.
func (n *standInNode) command(pod corev1.Pod) (*exec.Cmd, error) {
	container, own := pod.Spec.Containers[0], n.s.outside(filepath.Join("pods", string(pod.UID)))
	get := func(kind, name string, result any) error {
		return n.call(http.MethodGet, "/api/v1/namespaces/"+pod.Namespace+"/"+kind+"/"+name, nil, result)
	}
	folders, errs := map[string]string{}, []error{os.MkdirAll(own, 0o755)}
	for _, mount := range container.VolumeMounts {
		volume := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		folder := filepath.Join(own, mount.Name)
		var files corev1.ConfigMap
		if claim := volume.PersistentVolumeClaim; claim != nil {
			folder, errs = n.volume(pod.Namespace, claim.ClaimName), append(errs, get("persistentvolumeclaims", claim.ClaimName, nil))
		} else if volume.ConfigMap != nil {
			errs = append(errs, get("configmaps", volume.ConfigMap.Name, &files))
		}
		folders[mount.MountPath], errs = folder, append(errs, os.MkdirAll(folder, 0o755))
		for name, text := range files.Data {
			errs = append(errs, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644))
		}
		for name, data := range files.BinaryData {
			errs = append(errs, os.WriteFile(filepath.Join(folder, name), data, 0o644))
		}
	}
	var declared []spec.EnvVar
	for _, v := range container.Env {
		value := spec.EnvVar{Name: v.Name, Value: v.Value}
		switch source := v.ValueFrom; {
		case v.Name == "PET_MASTER_ADDR":
			value.Value = "127.0.0.1"
		case v.Name == "PET_MASTER_PORT":
			value.Value = n.rendezvous
		case source != nil && source.SecretKeyRef != nil:
			var secret corev1.Secret
			errs = append(errs, get("secrets", source.SecretKeyRef.Name, &secret))
			value.Value, value.Secret = string(secret.Data[source.SecretKeyRef.Key]), true
		case source != nil:
			_, key, _ := strings.Cut(strings.TrimSuffix(source.FieldRef.FieldPath, "']"), "['")
			value.Value = cmp.Or(pod.Annotations[key], pod.Labels[key])
		}
		declared = append(declared, value)
	}
	env, words := spec.Expand(declared, slices.Concat(container.Command, container.Args))
	located := func(text string) string {
		for mount, folder := range folders {
			if rest, found := strings.CutPrefix(text, mount+"/"); found {
				return filepath.Join(folder, rest)
			}
		}
		return text
	}
	for i := range words {
		words[i] = located(words[i])
	}
	image := pythonDir
	if strings.Contains(container.Image, "-initializer") {
		image = filepath.Join(os.Getenv("HANDCAR_TOOLS"), "real-cluster", "bin")
	} else if strings.Contains(container.Image, "torch") {
		image = filepath.Join(os.Getenv("HANDCAR_TOOLS"), "real-frameworks", "bin")
	}
	cmd := exec.Command(filepath.Join(image, words[0]), words[1:]...)
	cmd.Dir, cmd.SysProcAttr = own, &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = []string{
		"PATH=" + image + ":/usr/bin:/bin", "HOME=" + own, "TMPDIR=" + own, "PIP_CONFIG_FILE=" + os.DevNull, "PIP_INDEX_URL=" + n.index.URL,
		"HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_XET=1", "PET_LOCAL_ADDR=127.0.0.1", "GLOO_SOCKET_IFNAME=lo",
	}
	for _, v := range env {
		cmd.Env = append(cmd.Env, v.Name+"="+located(v.Value))
	}
	return cmd, errors.Join(errs...)
}

// ServeHTTP answers the API server's /containerLogs/NAMESPACE/POD/CONTAINER. It ends a followed log
// whenever it has caught up, as a lost connection would.
func (n *standInNode) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	parts, query := strings.Split(r.URL.Path, "/"), r.URL.Query()
	for _, pod := range n.pods {
		if pod.path != "/api/v1/namespaces/"+parts[2]+"/pods/"+parts[3] {
			continue
		}
		lines := pod.lines
		if tail, err := strconv.Atoi(query.Get("tailLines")); err == nil {
			lines = lines[max(0, len(lines)-tail):]
		}
		since, _ := time.Parse(time.RFC3339, query.Get("sinceTime"))
		for _, line := range lines {
			if !line.time.Before(since) {
				fmt.Fprintf(w, "%s %s\n", line.time.UTC().Format(time.RFC3339Nano), line.text)
			}
		}
	}
}
