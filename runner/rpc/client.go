// Package rpc calls the methods of a value in another process, over one pair of pipes.
//
// Each call has a stream of its own, so a slow one holds up no other. A method takes a context, then plain
// data, and returns plain data and an error. One argument may instead be an io.Writer or a func(T) error:
// what the method gives it arrives as it comes. Values travel as MessagePack, which unlike JSON and gob
// keeps every exported field, a pointer to zero, and the difference between nil and empty.
package rpc

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"time"

	"github.com/hashicorp/yamux"
	"github.com/vmihailenco/msgpack/v5"
)

// ErrLost means that the connection broke. The call may have taken effect or not.
var ErrLost = errors.New("the connection was lost")

// A reply is any number of items, each after true, and then false, the error and the results.
const (
	moreItems = true
	noMore    = false
)

func sessionConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	// The window fills a fast link with a long round trip. The timeouts bear with a slow, busy one.
	config.MaxStreamWindowSize, config.LogOutput = 8<<20, io.Discard
	config.KeepAliveInterval, config.ConnectionWriteTimeout = 15*time.Second, 90*time.Second
	config.StreamOpenTimeout = 0
	return config
}

// Client makes calls over one connection. It is safe for concurrent use.
type Client struct{ session *yamux.Session }

// NewClient takes over a connection whose other end is given to Serve.
func NewClient(connection io.ReadWriteCloser) (*Client, error) {
	session, err := yamux.Client(connection, sessionConfig())
	return &Client{session}, err
}

// Close ends the connection.
func (c *Client) Close() error { return c.session.Close() }

// Call runs a method with these arguments, less the context, and stores its results where results point.
func (c *Client) Call(ctx context.Context, method string, args []any, results ...any) error {
	stream, err := c.session.OpenStream()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrLost, err)
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Now()) })() // it cannot fail
	outcome, err := exchange(stream, method, args, results)
	switch {
	case err == nil:
		return outcome
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return fmt.Errorf("%w: %s", ErrLost, err.Error()) // the cause must not pass for the call's own end of file or timeout
}

// exchange returns how the call ended, or else how the connection failed.
func exchange(stream io.ReadWriter, method string, args, results []any) (outcome, err error) {
	request := []any{method}
	var receiver reflect.Value
	for _, arg := range args {
		if out, ok := arg.(io.Writer); ok {
			arg = func(data []byte) error {
				_, err := out.Write(data)
				return err
			}
		}
		if value := reflect.ValueOf(arg); value.Kind() == reflect.Func {
			receiver = value
		} else {
			request = append(request, arg)
		}
	}
	if err := send(stream, request...); err != nil {
		return nil, err
	}
	reply := msgpack.NewDecoder(bufio.NewReaderSize(stream, 64<<10))
	for {
		more, err := reply.DecodeBool()
		if err != nil {
			return nil, err
		}
		if !more {
			break
		}
		item := reflect.New(receiver.Type().In(0)).Elem()
		if err := reply.DecodeValue(item); err != nil {
			return nil, err
		}
		if refusal := errorOf(receiver.Call([]reflect.Value{item})[0]); refusal != nil {
			return refusal, nil
		}
	}
	var failure *wireError
	if err := reply.DecodeMulti(append([]any{&failure}, results...)...); err != nil {
		return nil, err
	}
	return failure.decode(), nil
}

func send(to io.Writer, values ...any) error {
	buffer := bufio.NewWriter(to)
	if err := msgpack.NewEncoder(buffer).EncodeMulti(values...); err != nil {
		return err
	}
	return buffer.Flush()
}

func errorOf(value reflect.Value) error {
	err, _ := value.Interface().(error)
	return err
}
