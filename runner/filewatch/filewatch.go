// Package filewatch wakes goroutines when files change. A process uses one watcher for all of them,
// since the system allows each user only a few.
package filewatch

import (
	"path/filepath"
	"slices"
	"sync"

	"github.com/fsnotify/fsnotify"
)

// Hub is ready to use as its zero value.
type Hub struct {
	mutex     sync.Mutex
	watcher   *fsnotify.Watcher
	listeners map[string][]chan struct{}
}

// Watch returns a channel that is signalled after a change to the file, or to a file in the folder.
// It is never signalled where the system has no watch to give, so callers also look on a timer.
func (h *Hub) Watch(path string) (changed <-chan struct{}, cancel func()) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.watcher == nil {
		watcher, err := fsnotify.NewWatcher()
		if err != nil {
			return nil, func() {}
		}
		h.watcher, h.listeners = watcher, map[string][]chan struct{}{}
		go h.relay()
	}
	if h.watcher.Add(path) != nil {
		return nil, func() {}
	}
	listener := make(chan struct{}, 1)
	h.listeners[path] = append(h.listeners[path], listener)
	return listener, func() { h.forget(path, listener) }
}

func (h *Hub) forget(path string, listener chan struct{}) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.listeners[path] = slices.DeleteFunc(h.listeners[path], func(c chan struct{}) bool { return c == listener })
	if len(h.listeners[path]) == 0 {
		delete(h.listeners, path)
		_ = h.watcher.Remove(path) // the watch goes by itself when the file is deleted
	}
}

func (h *Hub) relay() {
	for {
		select {
		case event := <-h.watcher.Events:
			h.mutex.Lock()
			for _, listener := range slices.Concat(h.listeners[event.Name], h.listeners[filepath.Dir(event.Name)]) {
				select {
				case listener <- struct{}{}:
				default:
				}
			}
			h.mutex.Unlock()
		case <-h.watcher.Errors: // lost events are made up for by the callers' timers
		}
	}
}
