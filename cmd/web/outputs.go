package web

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"

	"handcar/runner"
	"handcar/runner/outputs"
	"handcar/store"
)

const outputsShown = 500

func (s *Server) listOutputs(r *http.Request, job store.Job) (any, error) {
	files, err := s.backend.Outputs(r.Context(), job)
	search := strings.ToLower(r.URL.Query().Get("search"))
	files = slices.DeleteFunc(files, func(file outputs.File) bool { return !strings.Contains(strings.ToLower(file.Path), search) })
	var bytes int64
	for _, file := range files {
		bytes += file.Size
	}
	return object{"files": files[:min(len(files), outputsShown)], "total": len(files), "bytes": bytes}, err
}

func (s *Server) downloadOutput(w http.ResponseWriter, r *http.Request) error {
	job, err := s.job(r)
	if err != nil {
		return err
	}
	files, err := s.backend.Outputs(r.Context(), job)
	if err != nil {
		return err
	}
	name := r.URL.Query().Get("path")
	i := slices.IndexFunc(files, func(file outputs.File) bool { return file.Path == name })
	if i < 0 {
		return fmt.Errorf("output %q %w", name, store.ErrNotFound)
	}
	file, err := s.backend.OpenOutput(r.Context(), job, files[i])
	if errors.Is(err, runner.ErrLinksOutside) {
		return refusal{http.StatusForbidden, err.Error() + ", so the page does not serve it; `handcar cp` copies it"}
	}
	if err != nil {
		return err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, 512))
	if err != nil {
		return err
	}
	asDownload(w, path.Base(name))
	allowIfImage(w, head)
	http.ServeContent(w, r, "", files[i].Modified.Time(), file)
	return nil
}

// asDownload keeps a browser from showing or running the response as a document.
func asDownload(w http.ResponseWriter, name string) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
}
