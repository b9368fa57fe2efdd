package outbox

import "testing"

// A pass that gets no answer keeps its rows, and the large messages of one page.
func TestPassIsChargedForWhatItHolds(t *testing.T) {
	charge := func(pages, rows int, r row) int {
		p := &pass{pages: make(chan *page, pages)}
		for range pages {
			next := &page{topic: "t"}
			for range rows {
				next.add(r)
			}
			new(loop).deal(t.Context(), &round{passes: map[string]*pass{"t": p}}, next)
		}
		return p.memory
	}
	if got := charge(32, 1, row{size: pageBytes}); got < pageBytes || got > 2*pageBytes {
		t.Errorf("32 pages of one large message count as %d bytes", got)
	}
	if got := charge(4, pageRows, row{size: 50, packed: make([]byte, 50)}); got < roundRows*(50+rowBytes) {
		t.Errorf("%d small rows count as %d bytes", roundRows, got)
	}
}
