package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/onceward/onceward/dedup"
)

// answerTimeout is how long a request may wait for the database.
const answerTimeout = 10 * time.Second

// stage is how far an order has come.
type stage string

const (
	accepted  stage = "accepted"
	applied   stage = "applied"
	confirmed stage = "confirmed"
)

func stageOf(rows int, confirmations int64) stage {
	switch {
	case confirmations > 0:
		return confirmed
	case rows > 0:
		return applied
	}
	return accepted
}

// receipt is what the API says of an order.
type receipt struct {
	ID         string `json:"id"`
	Customer   string `json:"customer"`
	TotalCents int64  `json:"total_cents"`
	State      stage  `json:"state"`
	Warning    string `json:"warning,omitempty"`
}

func receiptFor(e entry, state stage) receipt {
	return receipt{e.ID, e.Customer, e.TotalCents(), state, doubtAbout(e.Order)}
}

// postOrder has the status codes of the IETF's draft on the Idempotency-Key header.
func (s *site) postOrder(w http.ResponseWriter, r *http.Request) {
	key, err := parseKey(r.Header.Values("Idempotency-Key"))
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	e, err := readOrder(http.MaxBytesReader(w, r.Body, maxLineBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d KiB", maxLineBytes>>10))
		return
	} else if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
	defer cancel()
	switch result, err := s.desk.place(ctx, key, e); {
	case err == nil:
		if result.Duplicate {
			w.Header().Set("Idempotent-Replayed", "true")
		}
		w.Header().Set("Location", locationOf(e.ID))
		answer(w, http.StatusCreated, json.RawMessage(result.Value))
	case errors.Is(err, dedup.ErrConflict):
		refuse(w, http.StatusUnprocessableEntity, "this Idempotency-Key was used for another order; that one stands, and a new order needs a new key")
	case errors.Is(err, errIDTaken):
		refuse(w, http.StatusUnprocessableEntity, err.Error())
	case errors.Is(err, errFull):
		refuse(w, http.StatusInsufficientStorage, err.Error())
	case errors.Is(err, errInProgress):
		askAgain(w, http.StatusConflict, err.Error()+"; send this one again")
	default:
		// The order may have been placed. Only the same key can tell.
		askAgain(w, http.StatusServiceUnavailable, err.Error()+"; send the request again, with the same Idempotency-Key")
	}
}

// The draft wants a key in quotes, as a string of RFC 8941. Most clients leave them out.
var (
	quotedKey = regexp.MustCompile(`^"((?:[ !#-\[\]-~]|\\["\\])*)"$`)
	bareKey   = regexp.MustCompile(`^[!#-+\--~]*$`)
	unescape  = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

func parseKey(headers []string) (string, error) {
	if len(headers) != 1 {
		return "", fmt.Errorf("send one Idempotency-Key header, not %d: a value such as a UUID, new for each order and the same in each retry", len(headers))
	}
	key := headers[0]
	if match := quotedKey.FindStringSubmatch(key); match != nil {
		key = unescape.Replace(match[1])
	} else if !bareKey.MatchString(key) {
		return "", errors.New("the Idempotency-Key must be printable ASCII, and in double quotes if it has a space, a comma or an escaped quote")
	}
	if key == "" || len(key) > dedup.MaxIDBytes {
		return "", fmt.Errorf("the Idempotency-Key has %s bytes, and must have 1 to %d", grouped(len(key)), dedup.MaxIDBytes)
	}
	return key, nil
}

// readOrder encodes the order anew, so that a retry may be spelled differently.
func readOrder(body io.Reader) (entry, error) {
	text, err := io.ReadAll(asUTF8(body))
	if err != nil {
		return entry{}, fmt.Errorf("read the body: %w", err)
	}
	o, err := parseOrder(trim(text))
	return entry{Order: o, body: encode(o)}, err
}

func locationOf(id string) string {
	if id == "." || id == ".." {
		return "/orders/" + strings.Repeat("%2E", len(id))
	}
	return "/orders/" + url.PathEscape(id)
}

func (s *site) getOrder(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
	defer cancel()
	id := r.PathValue("id")
	switch found, known, err := s.lookUp(ctx, id); {
	case err != nil:
		askAgain(w, http.StatusServiceUnavailable, err.Error())
	case !known:
		refuse(w, http.StatusNotFound, fmt.Sprintf("no order with the id %.255q has been accepted", id))
	default:
		answer(w, http.StatusOK, found)
	}
}

// lookUp asks the tables themselves.
func (s *site) lookUp(ctx context.Context, id string) (found receipt, known bool, err error) {
	if err := s.book.catchUp(ctx, s.shop.db.pool); err != nil {
		return found, false, err
	}
	e, known := s.book.find(id)
	if !known {
		return found, false, nil
	}
	rows := 0
	if err := orderRows.lookUp(ctx, s.shop.db.pool, []string{id}, func(string, int64) { rows++ }); err != nil {
		return found, true, err
	}
	confirmations, err := s.shop.mailer.count(ctx, []string{id})
	return receiptFor(e, stageOf(rows, confirmations[id])), true, err
}
