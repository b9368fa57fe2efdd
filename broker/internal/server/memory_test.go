package server

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func openAccount(b *budget) *account {
	a := &account{budget: b}
	a.ctx, a.end = context.WithCancelCause(context.Background())
	context.AfterFunc(a.ctx, a.close)
	return a
}

func TestAShowOfProgressStarvesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(1 << 20)
		for range 100 { // allowances count for nothing
			(&hold{account: &account{budget: b}}).reserve(allowance)
		}
		hog, waiter := openAccount(b), openAccount(b)
		defer waiter.end(nil)
		(&hold{account: hog}).reserve(2 << 20)
		go func() {
			for ; hog.ctx.Err() == nil; time.Sleep(patience / 2) {
				(&hold{account: hog}).release()
			}
		}()
		if start := time.Now(); !(&hold{account: waiter}).reserve(1<<20) || time.Since(start) < starvation {
			t.Errorf("after %v: %v", time.Since(start), context.Cause(waiter.ctx))
		}
		time.Sleep(patience)
	})
}

func TestClosingASmallHolderWouldHelpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(1 << 20)
		small, large, waiter := openAccount(b), openAccount(b), openAccount(b)
		(&hold{account: small}).reserve(2 * allowance)
		time.Sleep(2 * patience)
		brief := &hold{account: large}
		brief.reserve(2 << 20)
		time.AfterFunc(patience/2, brief.release)
		(&hold{account: waiter}).reserve(1 << 20)
		for _, a := range []*account{small, large, waiter} {
			if err := context.Cause(a.ctx); err != nil {
				t.Error(err)
			}
			a.end(nil)
		}
	})
}

func TestBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const mib = 1 << 20
		b := newBudget(10 * mib)
		busy, stuck, later, small, waiter := openAccount(b), openAccount(b), openAccount(b), openAccount(b), openAccount(b)
		reserve := func(a *account, size int) (h *hold, waited time.Duration) {
			start, h := time.Now(), &hold{account: a}
			if !h.reserve(size) {
				t.Fatal("the one who asked was closed")
			}
			return h, time.Since(start)
		}
		reserve(busy, mib)
		answered, _ := reserve(busy, mib)
		reserve(stuck, 4*mib)
		time.Sleep(patience / 2)
		answered.release()
		if _, waited := reserve(later, 8*mib); waited > 0 {
			t.Error("a grant may overdraw")
		}
		if _, waited := reserve(small, allowance); waited > 0 {
			t.Error("the allowance is always there")
		}
		if _, waited := reserve(waiter, mib); waited < patience/2 || waited > patience {
			t.Errorf("waited %v", waited)
		}
		for _, a := range []*account{busy, stuck, later, small, waiter} {
			if closed := a.ctx.Err() != nil; closed != (a == stuck) {
				t.Errorf("the holder of %d bytes: closed is %v", a.held, closed)
			}
			a.end(nil)
		}
		if synctest.Wait(); b.used != 0 || len(b.debtors) != 0 {
			t.Errorf("%d bytes remain", b.used)
		}
	})
}
