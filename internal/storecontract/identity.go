package storecontract

import (
	"strings"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/header"
)

func identityTests() []test {
	return []test{
		{"IDsOfAnyBytesStayDistinct", idsOfAnyBytesStayDistinct},
		{"ScopesStayApart", scopesStayApart},
		{"DeadLetterIsTheMessageThatItCameFrom", deadLetterIsTheMessageThatItCameFrom},
		{"NamesStayApart", namesStayApart},
		{"DoRefusesMissingAndOverlongIDsByName", doRefusesMissingAndOverlongIDsByName},
		{"MessageWithoutAUsableIDIsNeverGuessedAt", messageWithoutAUsableIDIsNeverGuessedAt},
		{"LikeContentUnderTwoIDsIsAppliedTwice", likeContentUnderTwoIDsIsAppliedTwice},
	}
}

// awkward returns texts that some collation, pattern, quoting or cut would merge.
func awkward(longest int) []string {
	stem := strings.Repeat("x", longest-1)
	return []string{
		"a", "A", "a ", " a", "a\x00", "a\x00b", "\x00", "á", "a\u0301", "ß", "ss", "\xff", "\xfe", "\ufffd", "1", "01", "1.0",
		"'", "''", `\`, `\'`, `"`, "%", "_", "?", "*", "[a]", "{a}", "}", "{", ":", "a:", ":a", "%3A", "+", " ", "\r\n",
		"'); DROP TABLE effects; --", stem, stem + "a", stem + "b",
	}
}

// onceEach checks that no two of requests are the same to store.
func (f *fixture) onceEach(store Store, requests []dedup.Request) {
	f.Helper()
	for _, duplicate := range []bool{false, true} {
		for _, request := range requests {
			want := request.Scope + "|" + request.ID
			result, err := store.Do(f.ctx, request, func(Record) ([]byte, error) { return []byte(want), nil })
			f.must(err)
			equal(f, "result", result, dedup.Result{Duplicate: duplicate, Value: []byte(want)})
		}
	}
}

func idsOfAnyBytesStayDistinct(f *fixture) {
	var (
		run  []*consumer.Message
		want []string
	)
	for _, id := range awkward(dedup.MaxIDBytes) {
		m := f.message(id, "10")
		m.Key = nil
		run, want = append(run, m), append(want, id+"=10")
	}
	f.deliver(f.store, append(run, run...)...)
	f.wantEffects(want...)
}

func scopesStayApart(f *fixture) {
	// Joined with nothing or with a colon, some of these would be alike.
	requests := []dedup.Request{
		{ID: "7"}, {Scope: "ab", ID: "c"}, {Scope: "a", ID: "bc"}, {ID: "abc"},
		{Scope: "a:b", ID: "c"}, {Scope: "a", ID: "b:c"}, {ID: "1:a:b:c"},
	}
	for _, scope := range awkward(dedup.MaxScopeBytes) {
		requests = append(requests, dedup.Request{Scope: scope, ID: "7"})
	}
	f.onceEach(f.store, requests)

	order, refund := f.message("7", "10"), f.message("7", "99")
	refund.Topic = "refunds"
	f.deliver(f.store, order, refund)
	f.wantEffects("7=10", "7=99")
}

func deadLetterIsTheMessageThatItCameFrom(f *fixture) {
	order := f.message("7", "10")
	letter := consumer.NewMessage(header.Copy(&order.Message, order.ID(), "dead-orders"), order.ID(), 1)
	f.deliver(f.store, letter, order, letter)
	f.wantEffects("7=10")
	equal(f, "the letter's state", f.lookup(f.store, letter)[0].State, dedup.ClaimApplied)
	equal(f, "conflicts", f.conflicts(f.store), nil)
}

func namesStayApart(f *fixture) {
	first, reuse := f.message("7", "10"), f.message("7", "99")
	f.deliver(f.store, first, reuse)
	for _, name := range []string{"Billing", "billing ", "billing\x00", "billing:", "{billing}", "bill*", "bill%"} {
		other := f.open(Config{Name: name})
		equal(f, "the state in "+name, f.lookup(other, first)[0].State, dedup.Unclaimed)
		equal(f, "conflicts of "+name, f.conflicts(other), nil)
		f.onceEach(other, []dedup.Request{requestOf(reuse)})
	}
}

func doRefusesMissingAndOverlongIDsByName(f *fixture) {
	_, err := f.store.Do(f.ctx, dedup.Request{Scope: topic, Payload: []byte("10")}, f.never)
	f.wantError(err, dedup.ErrNoID)
	for part, request := range map[string]dedup.Request{
		"id":    {ID: strings.Repeat("x", dedup.MaxIDBytes+1)},
		"scope": {Scope: strings.Repeat("x", dedup.MaxScopeBytes+1), ID: "7"},
	} {
		_, err := f.store.Do(f.ctx, request, f.never)
		if f.wantError(err, dedup.ErrTooLarge); !strings.Contains(err.Error(), part+" is") || !strings.Contains(err.Error(), "255") {
			f.Errorf("%q names not the %s and its limit", err, part)
		}
	}
}

func messageWithoutAUsableIDIsNeverGuessedAt(f *fixture) {
	longest := strings.Repeat("x", dedup.MaxIDBytes)
	f.wantSetAside(f.store, f.message("", "10"))
	f.wantSetAside(f.store, f.message(longest+"x", "10"))
	f.deliver(f.store, f.message(longest, "10"))
	f.wantEffects(longest + "=10")
}

func likeContentUnderTwoIDsIsAppliedTwice(f *fixture) {
	first, second := f.message("1", "10"), f.message("2", "10")
	second.Key = first.Key
	f.deliver(f.store, first, second)
	f.wantEffects("1=10", "2=10")
}
