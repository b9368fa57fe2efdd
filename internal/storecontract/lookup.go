package storecontract

import (
	"strconv"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedup"
)

func lookupTests() []test {
	return []test{
		{"LookupTellsWhoMadeEachClaimAndChangesNothing", lookupTellsWhoMadeEachClaim},
		{"LookupAnswersAFullPageInOrder", lookupAnswersAFullPageInOrder},
	}
}

func lookupTellsWhoMadeEachClaim(f *fixture) {
	applied, requested, unseen := f.message("1", "10"), f.message("2", "20"), f.message("3", "30")
	applied.Offset = 1<<62 + 1
	elsewhere := f.message("1", "10")
	elsewhere.Topic = "refunds"
	f.deliver(f.store, applied)
	_, err := f.store.Do(f.ctx, requestOf(requested), recording("via Do"))
	f.must(err)

	none := dedup.Claim{Partition: -1, Offset: -1}
	byApplied := dedup.Claim{State: dedup.ClaimApplied, Partition: applied.Partition, Offset: applied.Offset}
	conflicting := byApplied
	conflicting.Conflicting = true
	equal(f, "claims",
		f.lookup(f.store, unseen, applied, f.message("1", "10"), f.message("1", "99"), requested, elsewhere, f.message("", "10")),
		[]dedup.Claim{none, byApplied, byApplied, conflicting, {State: dedup.ClaimApplied, Partition: -1, Offset: -1}, none, none})
	f.lookup(f.store)

	f.deliver(f.store, unseen)
	f.wantEffects("1=10", "via Do", "3=30")
	equal(f, "conflicts", f.conflicts(f.store), nil)
	equal(f, "stats", f.store.Stats(), dedup.Stats{Applied: 3})
}

func lookupAnswersAFullPageInOrder(f *fixture) {
	var (
		page, applied []*consumer.Message
		want          []dedup.Claim
	)
	for i := range 1000 {
		m, claim := f.message(strconv.Itoa(i), "10"), dedup.Claim{Partition: -1, Offset: -1}
		if i%37 == 0 {
			applied, claim = append(applied, m), dedup.Claim{State: dedup.ClaimApplied, Partition: m.Partition, Offset: m.Offset}
		}
		page, want = append(page, m), append(want, claim)
	}
	f.deliver(f.store, applied...)
	equal(f, "claims", f.lookup(f.store, page...), want)
}
