// Orders is a small shop that shows exactly-once handling from end to end.
//
// It sends orders through a replicated broker into a database, and confirms each
// through the outbox, while it kills brokers, drops acknowledgements, resends
// orders and crashes consumers. Then it reads the tables back, and exits with
// status 0 only if they agree with the input.
//
//	go run ./examples/orders
//
// With --serve it stays up instead, takes orders over HTTP, and has a page with a
// button for each fault.
//
//	go run ./examples/orders --serve :8080
//
// The part to copy into a service is package sales. This package runs it, causes faults
// and audits; README.md has a map of the files, and docs/sample-shop.md is the manual.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

type options struct {
	input   string
	dir     string
	brokers []string
	mysql   string
	redis   string
	chaos   bool
	serve   string
}

func main() {
	// A reader that quits early, such as head, must not leave the temporary folder behind.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(command(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func command(args []string, stdin io.Reader, stdout, stderr io.Writer) (status int) {
	opts, err := parseFlags(args, stdout)
	if errors.Is(err, flag.ErrHelp) {
		return exitOK
	} else if err != nil {
		fmt.Fprintf(stderr, "orders: %v; --help lists the flags\n", err)
		return exitUsage
	}
	// Until the input is read there is nothing to tidy up, so Ctrl-C simply ends the process.
	in, err := loadInput(opts, stdin)
	if err != nil {
		fmt.Fprintln(stderr, "orders:", err)
		return exitFailed
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait

	s := newShop(opts, stderr)
	r, err := s.run(ctx, in)
	switch {
	case err == nil:
		return r.print(stdout)
	case ctx.Err() == nil || s.site != nil: // an open shop takes Ctrl-C as the order to close
		fmt.Fprintln(stderr, "orders:", err)
		return exitFailed
	case opts.dir == "" && opts.mysql == "":
		fmt.Fprintln(stderr, "orders: interrupted before the audit; with --dir a run can be resumed")
	default:
		fmt.Fprintln(stderr, "orders: interrupted before the audit; run the same command to resume")
	}
	return exitInterrupted
}

func parseFlags(args []string, help io.Writer) (opts options, err error) {
	flags := flag.NewFlagSet("orders", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	text := func(name, usage string, to *string) {
		// An empty value is mostly an unset shell variable, not a wish for the default.
		flags.Func(name, usage, func(value string) error {
			if *to = value; value == "" {
				return errors.New("it must not be empty")
			}
			return nil
		})
	}
	var brokers string
	text("input", "read orders from `FILE`, as JSON Lines; - is standard input (default: generated orders, or none with --serve)", &opts.input)
	text("dir", "keep the broker's data and orders.db in `DIR`, and resume from them (default: a temporary folder)", &opts.dir)
	text("brokers", "use the Kafka brokers in `LIST`, as host:port,host:port (default: three embedded ones)", &brokers)
	text("mysql", "use the MySQL database `DSN`, as user:password@tcp(host:3306)/name (default: SQLite)", &opts.mysql)
	text("redis", "send confirmations to the Redis server at `URL`, as redis://host:6379 (default: to the database)", &opts.redis)
	text("serve", "stay up until Ctrl-C, with the HTTP API and the page at `ADDR`; :8080 means 127.0.0.1:8080", &opts.serve)
	flags.BoolVar(&opts.chaos, "chaos", true, "cause faults; --chaos=false turns them off")

	if err = flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(help, "orders sends orders through a broker into a database, causes faults, and audits the result.")
		flags.SetOutput(help)
		flags.PrintDefaults()
	}
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if brokers != "" {
		for addr := range strings.SplitSeq(brokers, ",") {
			opts.brokers = append(opts.brokers, strings.TrimSpace(addr))
		}
	}
	return opts, err
}
