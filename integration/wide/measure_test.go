package wide

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/integration/internal/must"
)

const mib = 1 << 20

// tenfold runs work, which calls measure, for an input of n and then of ten times n.
func tenfold(b *testing.B, n int, work func(b *testing.B, n int)) {
	var first time.Duration
	b.Run(fmt.Sprint("n=", n), func(b *testing.B) {
		work(b, n)
		first = b.Elapsed()
	})
	b.Run(fmt.Sprint("n=", 10*n), func(b *testing.B) {
		work(b, 10*n)
		if first > 0 {
			b.ReportMetric(float64(b.Elapsed())/float64(first), "x-time")
		}
	})
}

// measure times work, and nothing before or after it. It reports the rate of the
// n items that work handles, and how far this process's heap rose, garbage included.
func measure(b *testing.B, n int, work func()) {
	b.Helper()
	if b.N != 1 {
		b.Fatal("run with -benchtime 1x")
	}
	runtime.GC()
	base := heap()
	stop := watchHeap()
	defer stop()
	b.ResetTimer()
	b.StartTimer()
	work()
	b.StopTimer()
	b.ReportMetric(float64(n)/b.Elapsed().Seconds(), "items/s")
	b.ReportMetric(float64(max(stop(), base)-base)/mib, "heap-MiB")
}

// step reports the time of work under a name of its own, for a benchmark of several stages.
func step(b *testing.B, name string, work func()) {
	began := time.Now()
	work()
	took := time.Since(began)
	// Starting a measurement forgets earlier metrics.
	b.Cleanup(func() { b.ReportMetric(took.Seconds()*1000, name+"-ms") })
}

func heap() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func watchHeap() (stop func() (peak uint64)) {
	done, result := make(chan struct{}), make(chan uint64)
	go func() {
		var peak uint64
		for tick := time.Tick(5 * time.Millisecond); ; {
			select {
			case <-tick:
				peak = max(peak, heap())
			case <-done:
				result <- max(peak, heap())
				return
			}
		}
	}()
	return sync.OnceValue(func() uint64 {
		close(done)
		return <-result
	})
}

// together runs work for each of callers at once, and fails on any error.
func together(b *testing.B, callers int, work func(caller int) error) {
	b.Helper()
	failures := make([]error, callers)
	var all sync.WaitGroup
	for caller := range callers {
		all.Go(func() { failures[caller] = work(caller) })
	}
	all.Wait()
	for _, err := range failures {
		must.Succeed(b, err)
	}
}
