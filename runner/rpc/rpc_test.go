package rpc

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/spec"
	"handcar/store"
)

type service struct{ cancelled chan struct{} }

func (service) Echo(_ context.Context, job store.Job, words ...string) (store.Job, []string, error) {
	return job, words, nil
}

func (service) Fail(_ context.Context, badInput bool) error {
	if badInput {
		return spec.Invalid("no such flag")
	}
	return fmt.Errorf("job %w", store.ErrNotFound)
}

func (s service) Flood(_ context.Context, out io.Writer) error {
	defer close(s.cancelled)
	for {
		if _, err := out.Write(make([]byte, 1<<16)); err != nil {
			return err
		}
	}
}

func connect(t *testing.T) (*Client, service, net.Conn) {
	near, far := net.Pipe()
	target := service{make(chan struct{})}
	served := make(chan error)
	go func() { served <- Serve(far, target) }()
	client, err := NewClient(near)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, client.Close())
		assert.NoError(t, <-served)
	})
	return client, target, far
}

func TestValuesArriveExactly(t *testing.T) {
	client, _, _ := connect(t)
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.Map(rapid.SliceOf(rapid.Byte()), func(data []byte) string { return string(data) })
		words := rapid.OneOf(rapid.Just([]string(nil)), rapid.Just([]string{}), rapid.SliceOfN(text, 1, 3)).Draw(t, "words")
		job := store.Job{Serial: rapid.Int64().Draw(t, "serial"), Steps: []store.Step{{ExitCode: rapid.Ptr(rapid.IntRange(0, 1), true).Draw(t, "code")}}}
		job.Name, job.Metrics = text.Draw(t, "name"), map[string]store.Value{"loss": store.Value(math.Inf(1))}
		var gotJob store.Job
		var gotWords []string
		require.NoError(t, client.Call(context.Background(), "Echo", []any{job, words}, &gotJob, &gotWords))
		assert.Equal(t, job, gotJob)
		assert.Equal(t, words, gotWords)
	})
}

func TestErrorsKeepTheirKind(t *testing.T) {
	client, _, _ := connect(t)
	err := client.Call(t.Context(), "Fail", []any{true})
	assert.ErrorAs(t, err, new(*spec.InputError))
	assert.NotErrorIs(t, err, store.ErrNotFound)
	err = client.Call(t.Context(), "Fail", []any{false})
	assert.ErrorIs(t, err, store.ErrNotFound)
	assert.EqualError(t, err, "job not found")
}

func TestAStalledCallHoldsUpNoOtherAndEndsWithItsCaller(t *testing.T) {
	client, target, _ := connect(t)
	stalled, release := make(chan struct{}), make(chan error)
	ended := make(chan error)
	go func() {
		ended <- client.Call(t.Context(), "Flood", []any{func([]byte) error {
			close(stalled)
			return <-release
		}})
	}()
	<-stalled
	assert.ErrorIs(t, client.Call(t.Context(), "Fail", []any{false}), store.ErrNotFound)
	release <- io.ErrClosedPipe
	assert.Equal(t, io.ErrClosedPipe, <-ended)
	<-target.cancelled
}

func TestABrokenConnectionIsToldFromAFailedCall(t *testing.T) {
	client, _, far := connect(t)
	err := client.Call(t.Context(), "Flood", []any{func([]byte) error { return far.Close() }})
	assert.ErrorIs(t, err, ErrLost)
	assert.ErrorIs(t, client.Call(t.Context(), "Flood", []any{&strings.Builder{}}), ErrLost)
}

func TestFingerprintFollowsNestedFields(t *testing.T) {
	type before struct{ Flags *[]struct{ Name string } }
	type renamed struct{ Flags *[]struct{ Name string } }
	type after struct {
		Flags *[]struct{ Name, Added string }
	}
	assert.Equal(t, Fingerprint(reflect.TypeFor[before]()), Fingerprint(reflect.TypeFor[renamed]()))
	assert.NotEqual(t, Fingerprint(reflect.TypeFor[before]()), Fingerprint(reflect.TypeFor[after]()))
}
