package web

import (
	"bytes"
	"math"
	"net/http"
	"strings"

	"handcar/store"
)

func (s *Server) listImages(r *http.Request, job store.Job) (any, error) {
	return s.backend.Images(r.Context(), job, r.URL.Query().Get("name"))
}

func (s *Server) downloadImage(w http.ResponseWriter, r *http.Request) error {
	job, err := s.job(r)
	if err != nil {
		return err
	}
	id, err := number(r, "id", 0, 0, math.MaxInt64)
	if err != nil {
		return err
	}
	data, err := s.backend.ReadImage(r.Context(), job, id)
	if err != nil {
		return err
	}
	asDownload(w, "image")
	allowIfImage(w, data)
	_, _ = w.Write(data) // a failure means that the page has left
	return nil
}

// allowIfImage lets a browser show a download that begins as an image does. Text can begin with an
// image's signature, as a table's "BMI," does, but holds no control bytes. SVG is text, and must never
// pass: it can hold scripts.
func allowIfImage(w http.ResponseWriter, head []byte) {
	isBinary := bytes.ContainsFunc(head, func(r rune) bool { return r < '\t' })
	if kind := http.DetectContentType(head); isBinary && strings.HasPrefix(kind, "image/") {
		w.Header().Set("Content-Type", kind)
	}
}
