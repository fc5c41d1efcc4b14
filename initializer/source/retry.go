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
	// Lasting is set where trying again soon is of no use.
	Lasting bool
}

func (u *Unavailable) Error() string { return u.Err.Error() }
func (u *Unavailable) Unwrap() error { return u.Err }

// Patience says how long to put up with an unavailable source.
type Patience struct {
	// Answer is the longest wait for a response to begin, and Stall for more of it.
	Answer, Stall time.Duration
	// Attempts and Budget both limit a run of attempts that get nowhere.
	Attempts int
	Budget   time.Duration
	// Backoff is the first pause, which then doubles. Throttle is the longest that a server may ask for.
	Backoff, Throttle time.Duration
}

// Patient is for a source that the job cannot do without.
func Patient() Patience {
	return Patience{
		Answer: 20 * time.Second, Stall: 20 * time.Second,
		Attempts: 6, Budget: 45 * time.Second,
		Backoff: 250 * time.Millisecond, Throttle: 5 * time.Minute,
	}
}

// Brisk is for a source that the cache can stand in for.
func Brisk() Patience {
	return Patience{
		Answer: 3 * time.Second, Stall: 3 * time.Second,
		Attempts: 2, Budget: time.Second,
		Backoff: 50 * time.Millisecond, Throttle: time.Second,
	}
}

// Retry calls attempt until it ends in anything but an Unavailable, or patience runs out. An attempt
// that got further than those before it renews the patience.
func (c *Client) Retry(ctx context.Context, what string, attempt func() (advanced bool, err error)) error {
	failures, since := 0, time.Now()
	for {
		advanced, err := attempt()
		unavailable, ok := errors.AsType[*Unavailable](err)
		if !ok || unavailable.Lasting {
			return err
		}
		if advanced {
			failures, since = 0, time.Now()
		}
		pause := c.Patience.Backoff << failures
		pause = max(pause+rand.N(pause/4+1), unavailable.After)
		failures++
		if failures >= c.Patience.Attempts || time.Since(since) > c.Patience.Budget || unavailable.After > c.Patience.Throttle {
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
