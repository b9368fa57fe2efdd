package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"

	"github.com/onceward/onceward/examples/orders/sales"
)

const (
	generatedOrders = 5000
	maxOrdersBytes  = 256 << 20
	// maxName leaves room in a column for the prefix that makes an id fresh.
	maxName = 200
)

// loadOrders reads a file of JSON Lines, or generates orders if path is empty.
func loadOrders(path string) (orders []sales.Order, err error) {
	if path == "" {
		return generateOrders(), nil
	}
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > maxOrdersBytes {
		return nil, fmt.Errorf("%s must be a plain file of at most %d MiB", path, maxOrdersBytes>>20)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	number, seen := 0, map[string]bool{}
	for line := range bytes.Lines(text) {
		if number++; len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var o sales.Order
		if err = json.Unmarshal(line, &o); err == nil {
			err = vet(o, seen)
		}
		if err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", path, number, err)
		}
		orders, seen[o.ID] = append(orders, o), true
	}
	if len(orders) == 0 {
		return nil, fmt.Errorf("%s has no orders", path)
	}
	return orders, nil
}

func vet(o sales.Order, seen map[string]bool) error {
	names := []string{o.ID, o.Customer}
	for _, it := range o.Lines {
		names = append(names, it.SKU)
	}
	for _, name := range names {
		if name == "" || len(name) > maxName {
			return fmt.Errorf("the id, the customer and each sku need 1 to %d bytes", maxName)
		}
	}
	if len(o.Lines) == 0 {
		return errors.New("the order has no lines")
	}
	if seen[o.ID] {
		return fmt.Errorf("an earlier order has the id %q", o.ID)
	}
	return nil
}

// generateOrders gives the same every time, in a shop's shape: some twenty lines,
// best sellers, cancellations, and one customer who stands for all guests.
func generateOrders() []sales.Order {
	random := rand.New(rand.NewPCG(1, 1))
	goods, orders := rand.NewZipf(random, 1.1, 100, 3000), make([]sales.Order, generatedOrders)
	for i := range orders {
		o := sales.Order{ID: strconv.Itoa(500_000 + i), Customer: strconv.Itoa(12_000 + random.IntN(1750))}
		if random.IntN(7) == 0 {
			o.Customer = "guest"
		}
		lines, sign := 1+int(22*random.ExpFloat64()), int64(1)
		if random.IntN(6) == 0 {
			lines, sign = 1+random.IntN(3), -1
		}
		for range lines {
			o.Lines = append(o.Lines, sales.Item{
				SKU: strconv.FormatUint(20_000+goods.Uint64(), 10), Quantity: sign * (1 + random.Int64N(12)), UnitCents: 25 + random.Int64N(800),
			})
		}
		orders[i] = o
	}
	return orders
}
