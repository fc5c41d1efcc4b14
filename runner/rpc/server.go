package rpc

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
	"github.com/vmihailenco/msgpack/v5"
)

// Serve answers calls of the target's methods. It returns once the connection has ended and so has every call.
func Serve(connection io.ReadWriteCloser, target any) error {
	session, err := yamux.Server(connection, sessionConfig())
	if err != nil {
		return err
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return nil // however the client went, there is nobody left to tell
		}
		calls.Go(func() {
			defer stream.Close()
			_ = answer(stream, reflect.ValueOf(target)) // the client sees the stream end early
		})
	}
}

func answer(stream *yamux.Stream, target reflect.Value) error {
	request := msgpack.NewDecoder(stream)
	name, err := request.DecodeString()
	if err != nil {
		return err
	}
	method := target.MethodByName(name)
	if !method.IsValid() {
		return fmt.Errorf("there is no method %s", name)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	args, err := decodeArguments(ctx, request, method.Type(), stream)
	if err != nil {
		return err
	}
	// A client that has left closes its stream, and sends nothing else.
	go func() {
		_, _ = io.Copy(io.Discard, stream)
		cancel()
		_ = stream.SetDeadline(time.Now())
	}()
	call := method.Call
	if method.Type().IsVariadic() {
		call = method.CallSlice
	}
	returned := call(args)
	last := len(returned) - 1
	reply := []any{noMore, encodeError(errorOf(returned[last]))}
	for _, result := range returned[:last] {
		reply = append(reply, result.Interface())
	}
	return send(stream, reply...)
}

func decodeArguments(ctx context.Context, request *msgpack.Decoder, method reflect.Type, reply io.Writer) ([]reflect.Value, error) {
	args := []reflect.Value{reflect.ValueOf(ctx)}
	for i := 1; i < method.NumIn(); i++ {
		arg := reflect.New(method.In(i)).Elem()
		switch {
		case arg.Type() == reflect.TypeFor[io.Writer]():
			arg.Set(reflect.ValueOf(&itemWriter{reply: reply}))
		case arg.Kind() == reflect.Func:
			arg.Set(reflect.MakeFunc(arg.Type(), func(item []reflect.Value) []reflect.Value {
				err := send(reply, moreItems, item[0].Interface())
				return []reflect.Value{reflect.ValueOf(&err).Elem()}
			}))
		default:
			if err := request.DecodeValue(arg); err != nil {
				return nil, err
			}
		}
		args = append(args, arg)
	}
	return args, nil
}

// itemWriter sends each write as an item.
type itemWriter struct {
	mutex sync.Mutex
	reply io.Writer
}

func (w *itemWriter) Write(data []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if err := send(w.reply, moreItems, data); err != nil {
		return 0, err
	}
	return len(data), nil
}
