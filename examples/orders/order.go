package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/onceward/onceward/examples/orders/sales"
	"github.com/onceward/onceward/internal/console"
)

const (
	// maxName is the most bytes in an id, a customer or a sku.
	maxName = 255
	// maxAmount bounds an order's cents, and its units, each added up without
	// their signs. So maxOrders orders cannot overflow a sum, in whatever order.
	maxAmount = 1_000_000_000_000
)

// encode gives the same bytes for the same order, however it was spelled.
func encode(o sales.Order) []byte {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(o); err != nil {
		panic(err) // strings and integers always encode
	}
	return bytes.TrimSpace(buf.Bytes())
}

// parseOrder reads one order from outside. It ignores fields that it does not know.
func parseOrder(text []byte) (o sales.Order, err error) {
	if !bytes.HasPrefix(text, []byte("{")) {
		return o, fmt.Errorf("%.40q is not a JSON object; each line of a file, or each request, must hold one whole order", text)
	}
	var fields struct{ ID, Customer, Lines field }
	if err := json.Unmarshal(text, &fields); err != nil {
		return o, badJSON(text, err)
	}
	if o.ID, err = fields.ID.name("id"); err != nil {
		return o, err
	}
	if o.Customer, err = fields.Customer.name("customer"); err != nil {
		return o, err
	}
	if err := fields.Lines.check("lines"); err != nil {
		return o, err
	}
	var lines []itemFields
	if json.Unmarshal(fields.Lines.raw, &lines) != nil || len(lines) == 0 {
		return o, fields.Lines.isNot("lines", "a list of one or more objects")
	}
	var cents, units int64
	o.Lines = make([]sales.Item, len(lines))
	for i, line := range lines {
		it, err := line.item()
		if err != nil {
			return o, fmt.Errorf("item %d of \"lines\": %w", i+1, err)
		}
		quantity, price := max(it.Quantity, -it.Quantity), max(it.UnitCents, -it.UnitCents)
		if units += quantity; units > maxAmount || quantity > 0 && price > (maxAmount-cents)/quantity {
			return o, fmt.Errorf("the order comes to more than the limit of %s cents or units", grouped[int64](maxAmount))
		}
		cents += quantity * price
		o.Lines[i] = it
	}
	return o, nil
}

// badJSON shows the place, which the decoder's own words do not.
func badJSON(text []byte, err error) error {
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return fmt.Errorf("bad JSON: %w", err)
	}
	const before, after = 24, 10
	at := int(syntax.Offset)
	near := bytes.Join(bytes.Fields(text[max(0, at-before):min(len(text), at+after)]), []byte(" "))
	return fmt.Errorf("bad JSON at byte %d, near `%s`: %w", at, console.Shown(string(near)), err)
}

// doubtAbout names the first name in o that has white space which a reader would overlook, if any has.
// Such a name is kept, since to tidy it could merge two customers, or drop an order as another's copy.
func doubtAbout(o sales.Order) string {
	names := []string{o.ID, o.Customer}
	for _, it := range o.Lines {
		names = append(names, it.SKU)
	}
	for _, name := range names {
		if plain := strings.Join(strings.Fields(name), " "); plain != name {
			return fmt.Sprintf("%q has unusual white space; it is kept as it is, and is not the same name as %q", name, plain)
		}
	}
	return ""
}

type itemFields struct {
	SKU, Quantity field
	UnitCents     field `json:"unit_cents"`
}

func (f itemFields) item() (it sales.Item, err error) {
	if it.SKU, err = f.SKU.name("sku"); err != nil {
		return it, err
	}
	if it.Quantity, err = f.Quantity.integer("quantity"); err != nil {
		return it, err
	}
	it.UnitCents, err = f.UnitCents.integer("unit_cents")
	return it, err
}

// field is a JSON value as it was written. Plain decoding would take a missing
// or null number for 0, and the last of two values for the only one.
type field struct {
	raw   []byte
	times int
}

var _ json.Unmarshaler = (*field)(nil)

// UnmarshalJSON implements json.Unmarshaler.
func (f *field) UnmarshalJSON(raw []byte) error {
	f.raw = bytes.Clone(raw)
	f.times++
	return nil
}

func (f field) check(key string) error {
	switch f.times {
	case 0:
		return fmt.Errorf("%q is missing", key)
	case 1:
		return nil
	default:
		return fmt.Errorf("%q is given %d times", key, f.times)
	}
}

func (f field) isNot(key, what string) error {
	return fmt.Errorf("%q must be %s, not %s", key, what, console.Shown(fmt.Sprintf("%.40s", f.raw)))
}

func (f field) name(key string) (name string, err error) {
	if err := f.check(key); err != nil {
		return "", err
	}
	if json.Unmarshal(f.raw, &name) != nil || name == "" || len(name) > maxName {
		return "", f.isNot(key, fmt.Sprintf("a string of 1 to %d bytes", maxName))
	}
	// Decoding turns all that is not Unicode into U+FFFD, which would merge distinct names.
	if strings.ContainsRune(name, unicode.ReplacementChar) {
		return "", fmt.Errorf("%q is not valid Unicode; write it as UTF-8", key)
	}
	return name, nil
}

func (f field) integer(key string) (int64, error) {
	if err := f.check(key); err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(string(f.raw), 10, 64)
	if err != nil || n > maxAmount || n < -maxAmount {
		return 0, f.isNot(key, "a whole number, in digits, within ±"+grouped[int64](maxAmount))
	}
	return n, nil
}
