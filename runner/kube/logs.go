package kube

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

// Logs copies a step's log to out, for as long as the cluster keeps its pod. Following goes on through
// lost connections and into later attempts.
func (c *Cluster) Logs(ctx context.Context, id spec.ID, options runner.LogOptions, out io.Writer) error {
	reader := &logReader{Cluster: c, options: options, out: out}
	return c.Watch(ctx, func() (bool, error) {
		job, err := c.findOne(ctx, id)
		if err != nil {
			return false, err
		}
		step := cmp.Or(options.Step, reader.step, runner.DefaultStep(job.Job))
		if err := runner.CheckStep(job.Job, step); err != nil {
			return false, err
		}
		last := !options.Follow || job.Status.Settled()
		switch pod, exists := podsByStep(job.pods)[step]; {
		case exists && pod.Status.Phase != corev1.PodPending:
			reader.step = step
			err = reader.copy(ctx, pod, !last)
			last = last || isInitializer(step) && pod.Status.Phase == corev1.PodSucceeded
		case !exists && !options.Follow && (job.Step(step).StartedAt != 0 || job.Status == store.Complete):
			err = fmt.Errorf("the log of %s went with its pod, which the cluster has removed", step)
		}
		return last, err
	})
}

// logReader copies each line of a step's pods once, however often it must connect.
type logReader struct {
	*Cluster
	options runner.LogOptions
	out     io.Writer
	step    string
	pod     types.UID
	// whole is set once the log of a pod that has ended has been copied.
	whole bool
	// latest is the time of the last line copied, and atLatest the number of lines with that time.
	latest   time.Time
	atLatest int
}

func (r *logReader) copy(ctx context.Context, pod corev1.Pod, follow bool) error {
	request := r.request(http.MethodGet, pods, idOf(&pod)).SubResource("log").
		Param("container", mainContainer(pod)).Param("timestamps", "true").Param("follow", strconv.FormatBool(follow))
	if r.pod != pod.UID {
		if r.pod == "" && r.options.Tail != runner.AllLines {
			request.Param("tailLines", strconv.Itoa(r.options.Tail))
		}
		r.pod, r.whole, r.latest, r.atLatest = pod.UID, false, time.Time{}, 0
	} else if r.whole {
		return nil
	} else if !r.latest.IsZero() {
		request.Param("sinceTime", r.latest.Format(time.RFC3339))
	} else if r.options.Tail == 0 {
		request.Param("tailLines", "0")
	}
	stream, err := request.Stream(ctx)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case follow && (apierrors.IsNotFound(err) || apierrors.IsBadRequest(err)):
		return nil // the pod has just gone, or its container never started
	case err != nil:
		return unreachable{fmt.Sprintf("cluster %s gives no log of pod %s: %v", r.Context, pod.Name, err)}
	}
	defer stream.Close()
	if err := r.copyLines(bufio.NewReader(stream)); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	r.whole = hasEnded(pod)
	return nil
}

func (r *logReader) copyLines(lines *bufio.Reader) error {
	since, repeated := r.latest, r.atLatest
	caughtUp := since.IsZero()
	for {
		line, err := lines.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return unreachable{fmt.Sprintf("the log from cluster %s broke off: %v", r.Context, err)}
		}
		if line == "" {
			return nil
		}
		stamp, text, _ := strings.Cut(line, " ")
		at, err := time.Parse(time.RFC3339Nano, stamp)
		if err != nil {
			at, text = r.latest, line // the kubelet's own remarks have no time
		}
		if !caughtUp && at.Equal(since) {
			repeated--
		}
		if caughtUp = caughtUp || at.After(since) || repeated < 0; !caughtUp {
			continue
		}
		if !at.Equal(r.latest) {
			r.latest, r.atLatest = at, 0
		}
		r.atLatest++
		if _, err := io.WriteString(r.out, text); err != nil {
			return err
		}
	}
}
