package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/onceward/onceward/examples/orders/sales"
)

// rig owns the servers and the files of a whole run.
type rig struct {
	options
	dir string
	// book holds the orders of orders-buffered.
	book []sales.Order
	// mysql is kept from one row to the next, if both use it.
	mysql *server
	// undo is what the present row leaves to be done, last first.
	undo []func() error
}

func openRig(o options) (r *rig, err error) {
	r = &rig{options: o}
	if r.book, err = loadOrders(o.orders); err != nil {
		return nil, err
	}
	if o.profile != "" {
		if err := os.MkdirAll(o.profile, 0o755); err != nil {
			return nil, err
		}
	}
	if o.chart != "" {
		if _, err := os.Stat(filepath.Dir(o.chart)); err != nil {
			return nil, fmt.Errorf("the folder of --chart: %w", err)
		}
	}
	r.dir, err = os.MkdirTemp("", "onceward-bench-")
	return r, err
}

func (r *rig) close() error { return errors.Join(r.stopMySQL(), os.RemoveAll(r.dir)) }

func (r *rig) afterRow(f func() error) { r.undo = append(r.undo, f) }

// sized shrinks a full size.
func (r *rig) sized(full int) int { return max(full/r.shrink, 1) }

func (r *rig) measure(ctx context.Context, row row) (res result, err error) {
	began := time.Now()
	defer func() {
		for _, f := range slices.Backward(r.undo) {
			err = errors.Join(err, f())
		}
		r.undo = nil
		res.Shrink, res.Seconds = r.shrink, time.Since(began).Seconds()
	}()
	if !row.usesMySQL {
		// It would go on flushing pages at this row's cost.
		if err := r.stopMySQL(); err != nil {
			return res, err
		}
	}
	c, err := row.prepare(ctx, r)
	if err != nil {
		return res, err
	}
	return c.play(ctx, row, r.options)
}
