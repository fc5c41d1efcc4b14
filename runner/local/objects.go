package local

import (
	"fmt"
	"slices"

	"handcar/spec"
	"handcar/store"
)

// apply stores a bundle's runtimes, Secrets and runtime classes.
func (c *queueTx) apply(bundle spec.Bundle) error {
	for _, runtime := range bundle.Runtimes {
		if err := c.PutRuntime(runtime); err != nil {
			return err
		}
	}
	for _, secret := range bundle.Secrets {
		if err := c.PutSecret(secret); err != nil {
			return err
		}
	}
	for _, class := range bundle.Classes {
		if err := c.applyClass(class); err != nil {
			return err
		}
	}
	return nil
}

// applyClass goes by the runtime that each job resolved for itself, never by a runtime's name, which
// another namespace may use too. The admission that ends the change then re-examines the queued ones.
func (c *queueTx) applyClass(class spec.RuntimeClass) error {
	if err := c.PutClass(class); err != nil {
		return err
	}
	users, err := c.Jobs(store.Filter{Class: class.Name, Statuses: []store.Status{store.Queued, store.Suspended}})
	if err != nil {
		return err
	}
	for _, job := range users {
		if err := c.AddEvent(job, store.Event{Reason: store.EventClassChanged, Message: fmt.Sprintf("RuntimeClass %s was applied", class.Name)}); err != nil {
			return err
		}
	}
	return nil
}

// UsableRuntimes returns the runtimes of a namespace, or with "" of all, then the cluster-wide ones,
// built-in ones included. They hold no credentials.
func (r *Runner) UsableRuntimes(namespace string) ([]spec.Runtime, error) {
	runtimes, err := r.Store.PublicRuntimes(namespace)
	for _, builtin := range spec.BuiltinRuntimes() {
		if !slices.ContainsFunc(runtimes, func(stored spec.Runtime) bool { return stored.ID == builtin.ID }) {
			runtimes = append(runtimes, builtin)
		}
	}
	return runtimes, err
}

// Runtime returns the namespace's runtime of this name, else the cluster-wide one.
func (r *Runner) Runtime(id spec.ID) (spec.Runtime, error) {
	runtimes, err := r.UsableRuntimes(id.Namespace)
	if err != nil {
		return spec.Runtime{}, err
	}
	i := slices.IndexFunc(runtimes, func(runtime spec.Runtime) bool { return runtime.Name == id.Name })
	if i < 0 {
		return spec.Runtime{}, fmt.Errorf("runtime %q %w, in namespace %q or cluster-wide", id.Name, store.ErrNotFound, id.Namespace)
	}
	return runtimes[i], nil
}

// DeleteRuntime removes a stored runtime. The jobs that resolved it keep it.
func (r *Runner) DeleteRuntime(runtime spec.Runtime) error {
	if runtime.Builtin {
		return spec.Invalid("runtime %s is built in and cannot be deleted; apply one of the same name to replace it", runtime.Name)
	}
	return r.Store.Update(store.Synced, func(tx *store.Tx) error { return tx.DeleteRuntime(runtime) })
}
