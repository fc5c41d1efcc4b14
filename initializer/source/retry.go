package source

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Unavailable is a failure of the network or the server, as opposed to an answer. Only for these
// does the cache stand in.
type Unavailable struct {
	Err error
	// After is how long the server asked to be left alone.
	After time.Duration
	// Permanent is set where trying again soon is of no use.
	Permanent bool
}

func (u *Unavailable) Error() string { return u.Err.Error() }
func (u *Unavailable) Unwrap() error { return u.Err }

// Retryable reports whether an HTTP status tells of trouble that may pass, as opposed to an answer.
func Retryable(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= 500 && status != http.StatusNotImplemented
}

// RetryPolicy says how long to keep trying an unavailable source.
type RetryPolicy struct {
	// ResponseTimeout is the longest wait for a response to begin, and StallTimeout for more of it.
	ResponseTimeout, StallTimeout time.Duration
	// Attempts and Budget both limit a run of attempts that get nowhere.
	Attempts int
	Budget   time.Duration
	// Backoff is the first pause, which then doubles. MaxRetryAfter is the longest that a server may ask for.
	Backoff, MaxRetryAfter time.Duration
}

// DefaultPolicy is for a source that the job cannot do without.
func DefaultPolicy() RetryPolicy {
	return RetryPolicy{
		ResponseTimeout: 20 * time.Second, StallTimeout: 20 * time.Second,
		Attempts: 6, Budget: 45 * time.Second,
		Backoff: 250 * time.Millisecond, MaxRetryAfter: 5 * time.Minute,
	}
}

// QuickPolicy is for a source that the cache can stand in for.
func QuickPolicy() RetryPolicy {
	return RetryPolicy{
		ResponseTimeout: 3 * time.Second, StallTimeout: 3 * time.Second,
		Attempts: 2, Budget: time.Second,
		Backoff: 50 * time.Millisecond, MaxRetryAfter: time.Second,
	}
}

// Retry calls attempt until it ends in anything but an Unavailable, or the policy gives up. An attempt
// that got further than those before it starts the count again.
func (c *Client) Retry(ctx context.Context, what string, attempt func() (advanced bool, err error)) error {
	failures, since := 0, time.Now()
	for {
		advanced, err := attempt()
		unavailable, ok := errors.AsType[*Unavailable](err)
		if !ok || unavailable.Permanent {
			return err
		}
		if advanced {
			failures, since = 0, time.Now()
		}
		pause := c.Policy.Backoff << failures
		pause = max(pause+rand.N(pause/4+1), unavailable.After)
		failures++
		if failures >= c.Policy.Attempts || time.Since(since) > c.Policy.Budget || unavailable.After > c.Policy.MaxRetryAfter {
			return err
		}
		c.Log.Printf("%s: %v; trying again in %s", what, err, pause.Round(10*time.Millisecond))
		since = since.Add(unavailable.After)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if when, err := http.ParseTime(value); err == nil {
		return max(time.Until(when), 0)
	}
	if _, reset, spent := strings.Cut(header.Get("RateLimit"), ";r=0;t="); value == "" && spent {
		value = reset // the Hub's way to say it
	}
	seconds, _ := strconv.ParseUint(value, 10, 31) // no number asks for no wait
	return time.Duration(seconds) * time.Second
}
