// Command bench measures Onceward against the best alternative for each job, at
// the same guarantee. It starts the servers that it needs, under TMPDIR, which
// must be on a real disk. Run it from the integration folder of an idle Linux machine.
//
// The peer is tuned by a short search; Onceward runs on its defaults. A run that
// has lost or doubled any work fails its row. A missed target is no failure.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

const (
	quickShrink = 5
	maxShrink   = 10_000
)

type options struct {
	rows                   []row
	orders, profile, chart string
	json                   bool
	// shrink divides every size. Above 1, no second set of JVM flags is tried.
	shrink int
	// solo, unless 0, is how many times our side runs with no peer.
	solo int
}

func main() {
	actAsChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	code := command(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// actAsChild returns only if this process was not started as a client or a node.
func actAsChild() {
	roles := map[string]func([]string) error{clientRole: serveClient, nodeRole: serveNode}
	if len(os.Args) < 2 || roles[os.Args[1]] == nil {
		return
	}
	if err := roles[os.Args[1]](os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// command returns 0 if every row was measured, 1 if not, and 2 for bad usage.
func command(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	o, err := parse(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		fmt.Fprintln(stderr, "bench:", err)
		return 2
	}
	if err := runRows(ctx, o, stdout, stderr); err != nil {
		fmt.Fprintln(stderr, "bench:", err)
		return 1
	}
	return 0
}

func runRows(ctx context.Context, o options, stdout, stderr io.Writer) (err error) {
	r, err := openRig(o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	fmt.Fprintln(stderr, machine())
	var (
		results []result
		failed  []string
	)
	for _, row := range o.rows {
		fmt.Fprintf(stderr, "measuring %s\n", row.name)
		res, err := r.measure(ctx, row)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if err != nil {
			fmt.Fprintf(stderr, "%s failed: %v\n", row.name, err)
			failed = append(failed, row.name)
			continue
		}
		if o.solo > 0 {
			fmt.Fprintf(stdout, "%s: %s\n", row.name, res.ours())
			continue
		}
		results = append(results, res)
		if err := res.write(stdout, o.json); err != nil {
			return err
		}
	}
	if len(failed) > 0 {
		err = fmt.Errorf("no result for %s", strings.Join(failed, ", "))
	}
	if o.chart != "" && len(results) > 0 {
		err = errors.Join(err, os.WriteFile(o.chart, chart(results), 0o644))
	}
	return err
}

func parse(args []string, help io.Writer) (o options, err error) {
	var names, only []string
	for _, row := range rows() {
		names = append(names, row.name)
	}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(help)
	flags.Func("only", "measure only the row `NAME`, or several with commas between: "+strings.Join(names, ", "), func(list string) error {
		for name := range strings.SplitSeq(list, ",") {
			if !slices.Contains(names, name) {
				return fmt.Errorf("no row is called %q", name)
			}
			only = append(only, name)
		}
		return nil
	})
	flags.StringVar(&o.orders, "orders", "", "read the orders of orders-buffered from `FILE`, as JSON Lines (default: generated ones)")
	quick := flags.Bool("quick", false, fmt.Sprintf("the same as --shrink %d", quickShrink))
	flags.IntVar(&o.shrink, "shrink", 1, "divide every size and warm-up by `N`, and try only one set of JVM flags")
	flags.IntVar(&o.solo, "solo", 0, "run only Onceward's side, `N` times after a warm-up, and print no ratio: for trying out a change")
	flags.BoolVar(&o.json, "json", false, "print one JSON object a row")
	flags.StringVar(&o.profile, "profile", "", "write CPU profiles of Onceward's side to `DIR`, from one more run that is not counted")
	flags.StringVar(&o.chart, "chart", "", "draw each ratio against its target in `FILE`, as SVG")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is no flag", flags.Arg(0))
	case o.shrink < 1 || o.shrink > maxShrink:
		return o, fmt.Errorf("--shrink is %d: give 1 to %d", o.shrink, maxShrink)
	case o.solo < 0 || o.solo > 0 && (o.json || o.chart != ""):
		return o, errors.New("--solo takes a count, and gives no ratio for --json or --chart")
	case *quick && o.shrink != 1:
		return o, errors.New("give --quick or --shrink, not both")
	case *quick:
		o.shrink = quickShrink
	}
	o.rows = slices.DeleteFunc(rows(), func(r row) bool { return only != nil && !slices.Contains(only, r.name) })
	return o, nil
}
