package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/onceward/onceward/examples/orders/sales"
)

const generatedOrders = 3000

// generate makes up n orders, the same on every run, with what makes a real
// shop's hard: one very busy customer, goods that most orders share, codes that
// differ only in letter case, cancellations, and now and then a huge order.
func generate(n int) (in input) {
	random := rand.New(rand.NewPCG(1, 2))
	popular := rand.NewZipf(random, 1.1, 20, 2999)
	for i := 1; i <= n; i++ {
		o := sales.Order{ID: fmt.Sprintf("G%06d", i), Customer: fmt.Sprint(12000 + random.IntN(1500))}
		if random.IntN(7) == 0 {
			o.Customer = "guest"
		}
		items, sign := 1+int(18*random.ExpFloat64()), int64(1)
		switch {
		case i%500 == 0:
			items = 400 + random.IntN(300)
		case random.IntN(6) == 0:
			o.ID, items, sign = "C"+o.ID, 1+random.IntN(3), -1
		}
		for range items {
			good := int64(popular.Uint64())
			o.Lines = append(o.Lines, sales.Item{
				SKU:       fmt.Sprintf("%d%c", 20000+good/3, "AaB"[good%3]),
				Quantity:  sign * (1 + random.Int64N(12)),
				UnitCents: 25 + good*37%800,
			})
		}
		in.add(i, o)
	}
	return in
}
