package console

import (
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"sync"
)

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'self'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed page
var page embed.FS

// report is a state with its encodings, each of which is made at most once however many ask.
type report struct {
	state
	json, text func() []byte
}

func newReport(s state) *report {
	return &report{s, sync.OnceValue(func() []byte {
		encoded, _ := json.Marshal(s) // which holds only numbers and strings
		return encoded
	}), sync.OnceValue(s.metrics)}
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	c.routes.ServeHTTP(w, r)
}

func (c *Console) newRoutes() http.Handler {
	mux := http.NewServeMux()
	serve := func(pattern, contentType string, body func() []byte) {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			_, _ = w.Write(body()) // a viewer may leave
		})
	}
	// The system's own table of types is not asked, as on Windows it may call a script plain text.
	types := map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
	files, _ := fs.Glob(page, "page/*")
	for _, file := range files {
		pattern := "/" + path.Base(file)
		if pattern == "/index.html" {
			pattern = "/{$}"
		}
		content, _ := page.ReadFile(file) // which Glob has just named
		serve(pattern, types[path.Ext(file)]+"; charset=utf-8", func() []byte { return content })
	}
	serve("/state.json", "application/json", func() []byte { return c.latest.Load().json() })
	serve("/metrics", metricsType, func() []byte { return c.latest.Load().text() })
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		code, words := c.latest.Load().health()
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.WriteHeader(code)
		fmt.Fprintln(w, words)
	})
	return mux
}

// health is good while every partition has a leader that answers.
func (s state) health() (code int, words string) {
	if s.Failure != "" {
		return http.StatusServiceUnavailable, "unreachable: " + s.Failure
	}
	if s.Cluster == nil {
		return http.StatusServiceUnavailable, "starting: the cluster has not answered yet"
	}
	offline, underReplicated := s.Cluster.trouble()
	for _, n := range s.Cluster.Nodes {
		if n.Status != up {
			offline += n.Leads
		}
	}
	switch {
	case offline > 0:
		return http.StatusServiceUnavailable, fmt.Sprintf("offline: partitions without a leader that answers: %d", offline)
	case underReplicated > 0:
		return http.StatusOK, fmt.Sprintf("degraded: under-replicated partitions: %d", underReplicated)
	}
	return http.StatusOK, "ok"
}
