// Command torture runs brokers, producers, consumers and relays as real processes,
// harms them, and checks the history of what they did. It exits 0 only if it finds
// no anomaly, stall or leak, and if work was done and faults happened.
//
// The program has two sides. The run sets up a rig of processes and of cables,
// which are the proxies between them; plans and inflicts faults; demands progress;
// and reads everything back. Each of those processes is this program again: a
// worker that plays the role in its spec, and records what it does in the history.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	minDuration = 2 * time.Second
	maxDuration = 24 * time.Hour
	maxRate     = 100_000
	maxBacklog  = 1_000_000_000
)

type options struct {
	mode         string
	seed         uint64
	duration     time.Duration
	rate         int
	backlog      int
	mysql, redis string
	keep         bool
}

var modes = map[string]func(context.Context, *rig) error{
	"faults": runFaults,
	"soak":   runSoak,
	"behind": runBehind,
	"away":   runAway,
}

func main() {
	if encoded := os.Getenv(specVariable); encoded != "" {
		os.Exit(work(encoded))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	code := command(ctx, os.Args[1:], os.Stdout)
	stop()
	os.Exit(code)
}

// command returns 0 for a pass, 1 for a failure and 2 for bad usage.
func command(ctx context.Context, args []string, out io.Writer) int {
	o, err := parse(args, out)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		fmt.Fprintln(out, "torture:", err)
		return 2
	}
	fmt.Fprintf(out, "mode %s, seed %d, for %v\n", o.mode, o.seed, o.duration)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r := &rig{options: o, out: out, fail: fail}
	if err = r.open(ctx); err == nil {
		err = modes[o.mode](ctx, r)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx) // the rest followed from it
	}
	if err = errors.Join(err, r.close(err != nil)); err != nil {
		fmt.Fprintf(out, "FAILED with seed %d: %v\n", o.seed, err)
	} else {
		fmt.Fprintln(out, "PASSED")
	}
	r.printCounts()
	if err != nil {
		return 1
	}
	return 0
}

func parse(args []string, out io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("torture", flag.ContinueOnError)
	flags.SetOutput(out)
	flags.StringVar(&o.mode, "mode", "faults", `faults: every process and link is harmed
soak: mild faults and churn; heap, goroutines and open files must stay steady
behind: the same verdict on a consumer that is --backlog messages behind
away: the same verdict on a producer whose brokers are down`)
	flags.Uint64Var(&o.seed, "seed", 0, "draws the faults and the load (default: a random one)")
	flags.DurationVar(&o.duration, "duration", 30*time.Second, "how long to go on, before the final check")
	flags.IntVar(&o.rate, "rate", 100, "messages a second, in modes faults and soak")
	flags.IntVar(&o.backlog, "backlog", 10_000_000, "messages, in mode behind")
	flags.StringVar(&o.mysql, "mysql", "", "`DSN` of a server on which to create and drop a database (default: SQLite)")
	flags.StringVar(&o.redis, "redis", "", "`URL` of a server on which to add and remove keys (default: no Redis consumers)")
	flags.BoolVar(&o.keep, "keep", false, "keep the folder with the history and the logs, as after a failure")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	seeded := false
	flags.Visit(func(f *flag.Flag) { seeded = seeded || f.Name == "seed" })
	if !seeded {
		o.seed = uint64(rand.Uint32())
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is no flag", flags.Arg(0))
	case modes[o.mode] == nil:
		return o, fmt.Errorf("--mode is %q: give one of %s", o.mode, strings.Join(slices.Sorted(maps.Keys(modes)), ", "))
	case o.duration < minDuration || o.duration > maxDuration:
		return o, fmt.Errorf("--duration is %v: give %v to %v", o.duration, minDuration, maxDuration)
	case o.rate < 1 || o.rate > maxRate:
		return o, fmt.Errorf("--rate is %d: give 1 to %d", o.rate, maxRate)
	case o.backlog < 1 || o.backlog > maxBacklog:
		return o, fmt.Errorf("--backlog is %d: give 1 to %d", o.backlog, maxBacklog)
	case (o.mysql != "" || o.redis != "") && (o.mode == "behind" || o.mode == "away"):
		return o, fmt.Errorf("mode %s uses no database: leave out --mysql and --redis", o.mode)
	}
	return o, nil
}
