package main

import (
	"strings"
	"testing"
)

func TestAuditRejectsEveryKindOfWrongTable(t *testing.T) {
	orders := mustRead(t, orderLine("1", "c1", 1)+"\n"+orderLine("2", "c2", 0)).orders
	for want, spoil := range map[string]func(figures){
		`1 lost, 0 doubled. FAILED`:              func(f figures) { delete(f.orders, "2") },
		`0 lost, 1 doubled. FAILED`:              func(f figures) { f.orders["2"] = []int64{0, 0} },
		`1 lost, 1 doubled. FAILED`:              func(f figures) { f.orders["1"], f.orders["2"] = []int64{100, 0}, nil },
		`order "3" is in the database but`:       func(f figures) { f.orders["3"] = []int64{0} },
		`order "1" has a total of 99, not 100`:   func(f figures) { f.orders["1"][0]-- },
		`customer "c2" stands at 100, not 0`:     func(f figures) { f.balances["c1"], f.balances["c2"] = 0, 100 },
		`order "1" was confirmed 0 times`:        func(f figures) { delete(f.confirmed, "1") },
		`order "2" was confirmed 2 times`:        func(f figures) { f.confirmed["2"]++ },
		`customer "c2" is missing`:               func(f figures) { delete(f.balances, "c2") },
		`sku "S" is in the database but in no o`: func(f figures) { f.sold["S"] = 0 },
	} {
		got := expect(orders)
		spoil(got)
		var out strings.Builder
		if status := (report{audit: compare(expect(orders), got), sent: 2}).print(&out); status != exitFailed || !strings.Contains(out.String(), want) {
			t.Errorf("want %s; got status %d and\n%s", want, status, &out)
		}
	}
}

func TestGrouped(t *testing.T) {
	for n, want := range map[int]string{0: "0", 999: "999", -999: "-999", 1000: "1,000", -123456: "-123,456", 1234567: "1,234,567"} {
		if got := grouped(n); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
