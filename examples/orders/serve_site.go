package main

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
)

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed page
var page embed.FS

// site is what --serve adds to the shop.
type site struct {
	shop    *shop
	book    *book
	desk    *desk
	ledger  *ledger
	buttons *buttons
}

func newSite(s *shop, book *book, closing <-chan struct{}) *site {
	return &site{s, book, newDesk(s.db, book), newLedger(s.db, s.mailer, book), newButtons(s, book, closing)}
}

func (s *site) routes(console http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", s.postOrder)
	mux.HandleFunc("GET /orders/{id...}", s.getOrder)
	mux.HandleFunc("POST /faults/{name}", s.buttons.press)
	mux.HandleFunc("GET /state.json", func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, s.state()) })
	mux.Handle("/console/", http.StripPrefix("/console", console))
	files, _ := fs.Sub(page, "page") // which is a valid path
	static := http.FileServerFS(files)
	mux.Handle("GET /{$}", static)
	// The system's own table of types is not asked, as on Windows it may call a script plain text.
	types := map[string]string{".css": "text/css", ".js": "text/javascript"}
	mux.HandleFunc("GET /page/{file}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", types[path.Ext(r.URL.Path)]+"; charset=utf-8")
		http.ServeFileFS(w, r, files, r.PathValue("file"))
	})
	return guard(mux)
}

// guard keeps other web sites from using the shop through their visitors' browsers. console.Serve has checked the Host.
func guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		if origins.Check(r) != nil {
			refuse(w, http.StatusForbidden, "the shop takes no request from another site's page")
			return
		}
		next.ServeHTTP(w, r)
	})
}
