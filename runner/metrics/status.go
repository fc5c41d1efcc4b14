package metrics

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"handcar/runner/metrics/source"
	"handcar/spec"
	"handcar/store"
)

const maxPost = 64 << 10

// StatusPath is where a job posts its status, as on a cluster.
func StatusPath(id spec.ID) string {
	return fmt.Sprintf("/apis/trainer.kubeflow.org/v1alpha1/namespaces/%s/trainjobs/%s/status", id.Namespace, id.Name)
}

// StatusHandler serves Kubeflow's status protocol for one job. Unlike Kubeflow, it keeps the history.
func (c *Collector) StatusHandler(id spec.ID, token string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden, "the token is not this job's")
			return
		}
		if r.Method != http.MethodPost || r.URL.Path != StatusPath(id) {
			refuse(w, http.StatusNotFound, metav1.StatusReasonNotFound, "post to "+StatusPath(id))
			return
		}
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPost))
		if err == nil {
			err = c.takeStatus(body)
		}
		if err == nil {
			_, _ = w.Write(body) // the values are kept whether or not the client hears so
			return
		}
		c.mutex.Lock()
		c.reject("a status post: %v", err)
		c.mutex.Unlock()
		if errors.As(err, new(*http.MaxBytesError)) {
			refuse(w, http.StatusRequestEntityTooLarge, metav1.StatusReasonRequestEntityTooLarge, err.Error())
		} else {
			refuse(w, http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, err.Error())
		}
	})
}

func refuse(w http.ResponseWriter, code int, reason metav1.StatusReason, message string) {
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(metav1.Status{ // the code has said it already
		TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}, Status: metav1.StatusFailure, Code: int32(code), Reason: reason, Message: message,
	})
}

// trainerStatus is Kubeflow's type, but for numbers with a fraction: the SDK sends them as it gets them.
type trainerStatus struct {
	LastUpdatedTime           time.Time
	ProgressPercentage        *float64
	EstimatedRemainingSeconds *float64
	Metrics                   []trainer.Metric
}

func (c *Collector) takeStatus(body []byte) error {
	var post struct{ TrainerStatus trainerStatus }
	if err := json.Unmarshal(body, &post); err != nil {
		return err
	}
	status := post.TrainerStatus
	percent, remaining := status.ProgressPercentage, status.EstimatedRemainingSeconds
	switch {
	case status.LastUpdatedTime.IsZero():
		return errors.New("trainerStatus.lastUpdatedTime is required")
	case percent != nil && (*percent < 0 || *percent > 100):
		return errors.New("progressPercentage must be from 0 to 100")
	case remaining != nil && *remaining < 0:
		return errors.New("estimatedRemainingSeconds must not be negative")
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	readings := c.postedReadings(status.Metrics)
	if percent != nil {
		readings = append(readings, reading{[]byte("progress"), *percent})
	}
	if remaining != nil {
		readings = append(readings, reading{[]byte("remaining_seconds"), *remaining})
	}
	if c.relayTo != "" {
		return appendLine(c.relayTo, readings)
	}
	c.addReadings("", readings, store.Now())
	return nil
}

// Relay returns a collector that is good only for StatusHandler, on a host that cannot open the database. It adds
// what is posted to an existing file of lines.
func Relay(path string) *Collector { return &Collector{relayTo: path} }

func appendLine(path string, readings []reading) error {
	var fields []string
	for _, r := range readings {
		name, _ := json.Marshal(string(r.name)) // every string has an encoding
		value := strings.NewReplacer("+Inf", "Infinity", "-Inf", "-Infinity").Replace(fmt.Sprint(r.value))
		fields = append(fields, string(name)+":"+value)
	}
	if len(fields) == 0 {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString("{" + strings.Join(fields, ",") + "}\n")
	return errors.Join(err, file.Close())
}

// postedReadings knows the Transformers callback, which first posts total_steps alone, and then with
// each current_step all that was ever logged. It needs the mutex.
func (c *Collector) postedReadings(metrics []trainer.Metric) (readings []reading) {
	c.postsRepeat = c.postsRepeat || len(metrics) == 1 && metrics[0].Name == "total_steps"
	for _, metric := range metrics {
		value, ok := source.ParseNumber(metric.Value)
		switch s := c.byName[metric.Name]; {
		case !ok:
			c.reject("a posted metric's value is not a number")
		case metric.Name == "current_step":
			readings = append(readings, reading{[]byte("step"), value})
		case !c.postsRepeat || s == nil || s.from != fromJob || s.last.Value != store.Value(value):
			readings = append(readings, reading{[]byte(metric.Name), value})
		}
	}
	return readings
}
