package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/onceward/onceward/internal/admin"
	"github.com/onceward/onceward/internal/wire"
)

// clientFlags say how to reach a cluster. Each can also come from the environment.
type clientFlags struct {
	set      *pflag.FlagSet
	brokers  string
	timeout  time.Duration
	security clientSecurity
}

func addClientFlags(cmd *cobra.Command) *clientFlags {
	f := &clientFlags{set: pflag.NewFlagSet("client", pflag.ContinueOnError)}
	f.set.SortFlags, cmd.Flags().SortFlags = false, false
	f.set.StringVar(&f.brokers, "brokers", defaultListen, "some of the cluster's nodes, as `HOST:PORT,...`")
	f.set.DurationVar(&f.timeout, "timeout", 30*time.Second, "how long to wait for a cluster that does not answer")
	f.security.define(f.set)
	f.set.VisitAll(func(flag *pflag.Flag) { flag.Usage += " [$" + variableFor(flag.Name) + "]" })
	cmd.Flags().AddFlagSet(f.set)
	completeFlag(cmd, "sasl-mechanism", cobra.FixedCompletions([]string{"SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"}, cobra.ShellCompDirectiveNoFileComp))
	return f
}

// variableFor names the environment variable that stands for a flag.
func variableFor(flag string) string {
	return "ONCEWARD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// fromEnvironment gives each of the flags that was not on the command line its variable's value, if that has one.
func fromEnvironment(flags ...*pflag.Flag) (err error) {
	for _, flag := range flags {
		name := variableFor(flag.Name)
		if value := strings.TrimSpace(os.Getenv(name)); !flag.Changed && value != "" && flag.Value.Set(value) != nil {
			err = errors.Join(err, fmt.Errorf("$%s is %q, which is not a %s as --%s needs", name, value, flag.Value.Type(), flag.Name))
		}
	}
	return err
}

// resolve reads the environment and the files, and connects to nothing.
func (f *clientFlags) resolve() (brokers []string, dialer *kafka.Dialer, err error) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		err = errors.Join(err, fromEnvironment(flag), emptyFlag(flag)) // completion runs without the root's check
	})
	if err != nil {
		return nil, nil, err
	}
	if f.timeout <= 0 {
		return nil, nil, fmt.Errorf("--timeout is %v, and must be more than 0", f.timeout)
	}
	for addr := range strings.SplitSeq(f.brokers, ",") {
		addr = strings.TrimSpace(addr)
		if strings.Contains(addr, "@") {
			return nil, nil, errors.New("--brokers takes HOST:PORT alone: give a login with --sasl-user and $" + passwordVariable)
		}
		if _, _, err := wire.SplitAddr(addr); err != nil {
			return nil, nil, fmt.Errorf("--brokers: %w, as in %s", err, defaultListen)
		}
		brokers = append(brokers, addr)
	}
	dialer = &kafka.Dialer{ClientID: "onceward"}
	if dialer.TLS, err = f.security.tlsConfig(); err == nil {
		dialer.SASLMechanism, err = f.security.login()
	}
	return brokers, dialer, err
}

// admin returns a client for the caller to close.
func (f *clientFlags) admin() (*admin.Client, error) {
	brokers, dialer, err := f.resolve()
	if err != nil {
		return nil, err
	}
	return admin.New(brokers, dialer)
}

// withAdmin makes the RunE of a short command. run's context ends after --timeout.
func (f *clientFlags) withAdmin(run func(ctx context.Context, client *admin.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := f.admin()
		if err != nil {
			return err
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
		defer cancel()
		return run(ctx, client, args)
	}
}
