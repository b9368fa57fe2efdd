package sqldedup

import "github.com/onceward/onceward/dedup"

// verdict is what a transaction does with an entry.
type verdict int

const (
	toApply verdict = iota
	// toCall leaves no claim: the outside call comes first.
	toCall
	toPark
	isDuplicate
	isConflict
)

// plan decides on each of entries, which are in log order. earlier holds the
// claims that existed before; parked, which plan adds to, the keys known to
// have parked messages.
func plan(entries []*entry, earlier map[claimKey]claim, parked map[keyHash]bool) []verdict {
	verdicts := make([]verdict, len(entries))
	ours := make(map[claimKey]*entry, len(entries))
	for i, e := range entries {
		c, claimed := earlier[e.key]
		if first, isCopy := ours[e.key]; isCopy {
			c, claimed = claim{fingerprint: first.fingerprint}, true
		}
		switch {
		case claimed && c.fingerprint != e.fingerprint:
			verdicts[i] = isConflict
		case claimed:
			verdicts[i] = isDuplicate
			// Another owner may have parked it since the keys were read.
			if c.state == stateParked {
				parked[hashKey(e.message)] = true
			}
		case e.cause != nil, len(parked) > 0 && parked[hashKey(e.message)]:
			verdicts[i] = toPark
			parked[hashKey(e.message)] = true
			ours[e.key] = e
		default:
			verdicts[i] = toApply
			ours[e.key] = e
		}
	}
	return verdicts
}

// pick returns the entries that have the wanted verdict. verdicts may be longer than entries.
func pick(entries []*entry, verdicts []verdict, wanted verdict) []*entry {
	var picked []*entry
	for i, e := range entries {
		if verdicts[i] == wanted {
			picked = append(picked, e)
		}
	}
	return picked
}

func tally(verdicts []verdict) dedup.Stats {
	var counts [isConflict + 1]int64
	for _, v := range verdicts {
		counts[v]++
	}
	return dedup.Stats{
		Applied: counts[toApply], Parked: counts[toPark],
		Duplicates: counts[isDuplicate], Conflicts: counts[isConflict],
	}
}
