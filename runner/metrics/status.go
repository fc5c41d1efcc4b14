package metrics

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
		c.reject("a status post: " + err.Error())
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

func (c *Collector) takeStatus(body []byte) error {
	var post struct {
		TrainerStatus *trainer.TrainerStatus `json:"trainerStatus"`
	}
	if err := json.Unmarshal(body, &post); err != nil {
		return err
	}
	status := post.TrainerStatus
	switch {
	case status == nil || status.LastUpdatedTime.IsZero():
		return errors.New("trainerStatus.lastUpdatedTime is required")
	case status.ProgressPercentage != nil && (*status.ProgressPercentage < 0 || *status.ProgressPercentage > 100):
		return errors.New("progressPercentage must be from 0 to 100")
	case status.EstimatedRemainingSeconds != nil && *status.EstimatedRemainingSeconds < 0:
		return errors.New("estimatedRemainingSeconds must not be negative")
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if percent := status.ProgressPercentage; percent != nil {
		c.report.Progress, c.fresh = new(int(*percent)), true
	}
	if seconds := status.EstimatedRemainingSeconds; seconds != nil {
		c.report.ExpectedEnd, c.fresh = store.Now().Add(time.Duration(*seconds)*time.Second), true
	}
	values := map[string]float64{}
	for _, metric := range status.Metrics {
		if value, ok := parseNumber(metric.Value); ok {
			values[metric.Name] = value
		} else {
			c.reject(fmt.Sprintf("the posted metric %.40q has the value %.40q, which is not a number", metric.Name, metric.Value))
		}
	}
	// The first is the name that the Transformers callback uses.
	if _, given := values["current_step"]; given {
		c.addAll(values, "current_step")
	} else {
		c.addAll(values, "step")
	}
	return nil
}
