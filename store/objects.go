package store

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store/files"
)

// private is the 0600 file for an object that holds credentials, which the database must not.
func (h Home) private(kind string, id spec.ID) string {
	return h.path("secrets", kind, id.Namespace, id.Name+".json")
}

func (tx *Tx) putObject(kind string, id spec.ID, body []byte) error {
	tx.changed.settings = true
	_, err := tx.exec(`INSERT OR REPLACE INTO objects VALUES (?, ?, ?, ?)`, kind, id.Namespace, id.Name, string(body))
	return err
}

func objects[T any](r Reader, where string, args ...any) ([]T, error) {
	var items []T
	err := r.each(func(rows *sql.Rows) error {
		var body []byte
		var item T
		if err := rows.Scan(&body); err != nil {
			return err
		}
		err := json.Unmarshal(body, &item)
		items = append(items, item)
		return err
	}, `SELECT body FROM objects WHERE `+where+` ORDER BY namespace = '', namespace, name`, args...)
	return items, err
}

// PutRuntime stores a runtime. Jobs already submitted keep the one they resolved.
func (tx *Tx) PutRuntime(runtime spec.Runtime) error {
	public, err := spec.NewRedactor(spec.Job{}, nil).JSON(runtime)
	if err != nil {
		return err
	}
	if err := tx.putObject(runtime.Kind, runtime.ID, public); err != nil {
		return err
	}
	path := tx.Home.private(runtime.Kind, runtime.ID)
	if !bytes.Contains(public, []byte(secret.Withheld)) {
		return os.RemoveAll(path)
	}
	return files.SaveJSON(path, runtime)
}

// PublicRuntimes returns the stored runtimes of a namespace, or with "" of all, and then the
// cluster-wide ones, with their credentials withheld.
func (r Reader) PublicRuntimes(namespace string) ([]spec.Runtime, error) {
	return objects[spec.Runtime](r, `kind = ?1 OR kind = ?2 AND ?3 IN ('', namespace)`, spec.KindClusterRuntime, spec.KindRuntime, namespace)
}

// Runtimes is PublicRuntimes with the credentials.
func (r Reader) Runtimes(namespace string) ([]spec.Runtime, error) {
	runtimes, err := r.PublicRuntimes(namespace)
	for i, runtime := range runtimes {
		if _, err := readPrivate(r.Home.private(runtime.Kind, runtime.ID), &runtimes[i]); err != nil {
			return nil, err
		}
	}
	return runtimes, err
}

// DeleteRuntime removes a stored runtime.
func (tx *Tx) DeleteRuntime(runtime spec.Runtime) error {
	tx.changed.settings = true
	if _, err := tx.exec(`DELETE FROM objects WHERE kind = ? AND namespace = ? AND name = ?`,
		runtime.Kind, runtime.Namespace, runtime.Name); err != nil {
		return err
	}
	return os.RemoveAll(tx.Home.private(runtime.Kind, runtime.ID))
}

// PutClass stores a runtime class.
func (tx *Tx) PutClass(class spec.RuntimeClass) error {
	body, err := json.Marshal(class)
	if err != nil {
		return err
	}
	return tx.putObject(spec.KindRuntimeClass, spec.ID{Name: class.Name}, body)
}

// Class returns the stored runtime class of this name, else the built-in one, else ErrNotFound.
func (r Reader) Class(name string) (spec.RuntimeClass, error) {
	stored, err := objects[spec.RuntimeClass](r, `kind = ? AND name = ?`, spec.KindRuntimeClass, name)
	if err != nil {
		return spec.RuntimeClass{}, err
	}
	for _, class := range slices.Concat(stored, spec.BuiltinClasses()) {
		if class.Name == name {
			return class, nil
		}
	}
	return spec.RuntimeClass{}, fmt.Errorf("runtime class %q %w", name, ErrNotFound)
}

// PutSecret stores a Secret, outside the database.
func (tx *Tx) PutSecret(secret spec.Secret) error {
	return files.SaveJSON(tx.Home.private(spec.KindSecret, secret.ID), secret)
}

// Secret returns a stored Secret, and whether there is one.
func (r Reader) Secret(id spec.ID) (secret spec.Secret, found bool, err error) {
	found, err = readPrivate(r.Home.private(spec.KindSecret, id), &secret)
	return secret, found && secret.ID == id, err
}

// DeleteSecret removes a stored Secret, or returns ErrNotFound.
func (tx *Tx) DeleteSecret(id spec.ID) error {
	if _, found, err := tx.Secret(id); err != nil || !found {
		return errors.Join(err, fmt.Errorf("secret %q %w in namespace %q", id.Name, ErrNotFound, id.Namespace))
	}
	return os.Remove(tx.Home.private(spec.KindSecret, id))
}

func readPrivate(path string, value any) (found bool, err error) {
	err = files.LoadJSON(path, value)
	return err == nil, files.UnlessMissing(err)
}

// Settings returns what `config set` stored.
func (r Reader) Settings() (map[string]string, error) {
	settings := map[string]string{}
	err := r.each(func(rows *sql.Rows) error {
		var key, value string
		err := rows.Scan(&key, &value)
		settings[key] = value
		return err
	}, `SELECT key, value FROM settings`)
	return settings, err
}

// SetSetting stores a setting; an empty value removes it.
func (tx *Tx) SetSetting(key, value string) (err error) {
	tx.changed.settings = true
	if value == "" {
		_, err = tx.exec(`DELETE FROM settings WHERE key = ?`, key)
	} else {
		_, err = tx.exec(`INSERT OR REPLACE INTO settings VALUES (?, ?)`, key, value)
	}
	return err
}
