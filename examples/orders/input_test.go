package main

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func orderLine(id, customer string, quantity int) string {
	return fmt.Sprintf(`{"id":%q,"customer":%q,"lines":[{"sku":"s","quantity":%d,"unit_cents":100}]}`, id, customer, quantity)
}

func withItems(items string) string { return `{"id":"1","customer":"c","lines":[` + items + `]}` }

func mustRead(t *testing.T, text string) input {
	t.Helper()
	in, err := readInput(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return in
}

func TestLinesThatAreNotOrders(t *testing.T) {
	good := orderLine("1", "c", 1)
	change := func(from, to string) string { return strings.Replace(good, from, to, 1) }
	for line, reason := range map[string]string{
		"hello\x1b[2J":                             `"hello\x1b[2J" is not a JSON object`,
		"null":                                     "not a JSON object",
		"[" + good + "]":                           "not a JSON object",
		good[:20]:                                  "bad JSON",
		good + good:                                "bad JSON",
		change(`:1,`, `:NaN,`):                     `"quantity":NaN,"unit_c` + "`: invalid character",
		"{}":                                       `"id" is missing`,
		change(`"1"`, `1`):                         `"id" must be a string`,
		change(`"1"`, `""`):                        `"id" must be a string`,
		change(`"1"`, `"1","ID":"2"`):              `"id" is given 2 times`,
		change(`"c"`, `null`):                      `"customer" must be a string`,
		change(`"c"`, "\"caf\xe9\""):               `"customer" is not valid Unicode`,
		change(`"c"`, `"\ud800"`):                  `"customer" is not valid Unicode`,
		change(`"lines"`, `"items"`):               `"lines" is missing`,
		withItems(""):                              `"lines" must be a list`,
		withItems("7"):                             `"lines" must be a list`,
		withItems("null"):                          `"sku" is missing`,
		change(`"quantity":1,`, ``):                `"quantity" is missing`,
		change(`:1,`, `:null,`):                    `"quantity" must be a whole number`,
		change(`:1,`, `:"1",`):                     `not "1"`,
		change(`:100`, `:2.55`):                    `"unit_cents" must be a whole number`,
		change(`:1,`, `:9223372036854775808,`):     `"quantity" must be a whole number`,
		change(`:1,`, `:-9223372036854775808,`):    `"quantity" must be a whole number`,
		change(`:1,`, `:10000000001,`):             "more than the limit",
		orderLine(strings.Repeat("x", 256), "", 1): "1 to 255 bytes",

		withItems(`{"sku":"s","quantity":4294967296,"unit_cents":4294967296}`):                                    "more than the limit",
		withItems(`{"sku":"s","quantity":1000000000000,"unit_cents":0},{"sku":"s","quantity":-1,"unit_cents":0}`): "more than the limit",
		change(`"id"`, `"note":"`+strings.Repeat("x", maxLineBytes)+`","id"`):                                     "over the limit of 512 KiB",
	} {
		in := mustRead(t, good+"\n\n"+line+"\n"+good)
		if len(in.orders) != 2 || len(in.rejected) != 1 || in.rejected[0].line != 3 || !strings.Contains(in.rejected[0].reason.Error(), reason) {
			t.Errorf("%.100q: %d orders and %v; want line 3 rejected with %s", line, len(in.orders), in.rejected, reason)
		}
	}
}

func TestSpellingChangesNothing(t *testing.T) {
	a, b := orderLine("1", "café", 1), orderLine("2", "c", -3)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"no last newline": a + "\n" + b,
		"CRLF":            a + "\r\n" + b + "\r\n",
		"CR":              a + "\r" + b + "\r",
		"blank lines":     "\n \t\r\n" + a + "\n\n" + b + "\n\n",
		"byte-order mark": "\ufeff" + a + "\n\ufeff" + b,
		"UTF-16":          utf16,
		"other spelling":  ` { "lines": [{"unit_cents": 100, "quantity": 1, "sku": "s"}], "note": 1, "customer": "caf\u00e9", "id": "1" }` + "\n" + b,
	} {
		in := mustRead(t, text)
		if len(in.rejected) > 0 || len(in.orders) != 2 || string(in.orders[0].body) != a || string(in.orders[1].body) != b {
			t.Errorf("%s: got %+v", name, in)
		}
	}
}

func TestNamesWithUnusualWhiteSpaceAreKeptWithAWarning(t *testing.T) {
	in := mustRead(t, orderLine("1", "customer 1", 1)+"\n"+orderLine("2", "customer\u00a01", 1)+strings.Repeat("\n"+orderLine("1 ", "c2", 1), shownDoubts))
	var log strings.Builder
	in.explain(&log)
	contains(t, log.String(), `line 2: warning: "customer\u00a01" has unusual white space`, `line 3: warning: "1 "`, "more lines with such names: 1\n")
	if strings.Contains(log.String(), "line 1") || in.orders[2].ID != "1 " || receiptFor(in.orders[2], accepted).Warning == "" {
		t.Errorf("%+v\n%s", in, &log)
	}
}

func TestInputWithTooManyLinesIsRefusedWhole(t *testing.T) {
	t.Parallel()
	if _, err := readInput(strings.NewReader(strings.Repeat("x\n", maxOrders+1))); err == nil || !strings.Contains(err.Error(), "1,000,000 lines") {
		t.Errorf("got %v", err)
	}
}

func TestGeneratedOrdersHaveTheHardCases(t *testing.T) {
	in := generate(generatedOrders)
	var cancellations, longest, guests int
	for _, e := range in.orders {
		if e.TotalCents() < 0 {
			cancellations++
		}
		if e.Customer == "guest" {
			guests++
		}
		longest = max(longest, len(e.Lines))
	}
	sold := expect(in.orders).sold
	if cancellations < 300 || longest < 400 || guests < 300 || sold["20000A"] == 0 || sold["20000a"] == 0 {
		t.Errorf("%d cancellations, %d guests, at most %d lines, %d and %d sold", cancellations, guests, longest, sold["20000A"], sold["20000a"])
	}
	if !bytes.Equal(generate(9).orders[8].body, in.orders[8].body) {
		t.Error("the orders differ from run to run")
	}
}

func FuzzParseOrder(f *testing.F) {
	f.Add([]byte(orderLine("1", "c", -1)))
	f.Fuzz(func(t *testing.T, text []byte) {
		o, err := parseOrder(text)
		if err != nil {
			if strings.ContainsAny(err.Error(), "\x1b\r\n") {
				t.Fatalf("a control character gets to the terminal: %q", err)
			}
			return
		}
		again, err := parseOrder(encode(o))
		if total := o.TotalCents(); err != nil || !bytes.Equal(encode(again), encode(o)) || max(total, -total) > maxAmount {
			t.Fatalf("%q reads back as %+v, %v", encode(o), again, err)
		}
	})
}
