package venv

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"handcar/spec"
	"handcar/store/files"
)

// Limits on fetching one wheel.
const (
	downloadAttempts = 3
	longestStall     = time.Minute
)

// Wheels puts into the file store all that rebuilds the record's environment with no network, and
// lists it: what Needs lists, and every wheel under wheels/. Indexes' credentials come from environ.
func (c *Cache) Wheels(ctx context.Context, rec Record, environ []string, log io.Writer) (files.Tree, error) {
	tree, err := c.Needs(rec)
	if err != nil {
		return nil, err
	}
	packages, err := c.storedLock(rec.Lock)
	if err != nil {
		return nil, err
	}
	for _, file := range tree {
		if !c.has(file.Content) {
			return nil, fmt.Errorf("%s: %w", file.Path, files.ErrMissing)
		}
	}
	vars, kept := variables(spec.ParseEnviron(environ)), wheelsIn(tree)
	client, known := httpClient(vars), knownLogins(vars)
	defer client.CloseIdleConnections()
	var mutex sync.Mutex
	group, untilFailure := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, entry := range packages.Packages {
		if _, ok := kept[entry.Name]; ok {
			continue
		}
		group.Go(func() (err error) {
			wheel, stored := c.storedWheel(entry, nil)
			if file := entry.wheel(); !stored && file != nil {
				wheel.Path = filepath.Join(wheelsDir, file.filename())
				for range downloadAttempts {
					if wheel.Content, err = c.download(untilFailure, client, known.authorize(vars.expand(file.URL)), file.Hashes["sha256"]); err == nil {
						break
					}
				}
			} else if !stored {
				err = files.ErrMissing
			}
			if err != nil {
				return fmt.Errorf("fetching the wheel of %s: %s", entry, vars.hide(err.Error()))
			}
			mutex.Lock()
			defer mutex.Unlock()
			if tree = append(tree, wheel); !stored {
				fmt.Fprintln(log, "fetched", filepath.Base(wheel.Path))
			}
			return nil
		})
	}
	if err = group.Wait(); err == nil {
		var archives files.Tree
		archives, err = c.condaArchives(tree, func(address, sum string) (files.Content, error) {
			return c.download(ctx, client, known.authorize(vars.expand(address)), sum)
		})
		tree = append(tree, archives...)
	}
	slices.SortFunc(tree, func(a, b files.File) int { return strings.Compare(a.Path, b.Path) })
	return tree, err
}

func (c *Cache) download(ctx context.Context, client *http.Client, address, sum string) (files.Content, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(longestStall, func() { cancel(errors.New("the server stopped answering")) })
	defer stall.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return files.Content{}, err
	}
	response, err := client.Do(request)
	if err != nil {
		return files.Content{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return files.Content{}, fmt.Errorf("%s answered %s", address, response.Status)
	}
	content, err := c.store.Add(io.TeeReader(response.Body, progress{stall}))
	if err == nil && content.SHA256 != sum {
		err = fmt.Errorf("%s has the hash %s, but the lock has %s", address, content.SHA256, cmp.Or(sum, "none"))
	}
	return content, err
}

// progress puts off a timer whenever bytes arrive.
type progress struct{ timer *time.Timer }

func (p progress) Write(data []byte) (int, error) {
	p.timer.Reset(longestStall)
	return len(data), nil
}

// httpClient trusts the certificates that uv was told to.
func httpClient(vars variables) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if bundle, err := os.ReadFile(cmp.Or(vars["SSL_CERT_FILE"], pipSettings(vars)["cert"])); err == nil {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(bundle)
	}
	return &http.Client{Transport: transport}
}
