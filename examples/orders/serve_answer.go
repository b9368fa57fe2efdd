package main

import (
	"encoding/json"
	"net/http"
)

// problem is an error in the form of RFC 9457.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func answer[T json.RawMessage | receipt | pageState | problem](w http.ResponseWriter, status int, body T) {
	contentType := "application/json"
	if status >= http.StatusBadRequest {
		contentType = "application/problem+json"
	}
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a client that misses it asks again
}

func refuse(w http.ResponseWriter, status int, detail string) {
	answer(w, status, problem{http.StatusText(status), status, detail})
}

// askAgain refuses a request that may succeed as it is.
func askAgain(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Retry-After", "1")
	refuse(w, status, detail)
}
