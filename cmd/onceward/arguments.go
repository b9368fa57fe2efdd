package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// parentCommand only holds others. Unlike cobra's own, it fails on a word that names none of them.
func parentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, SuggestionsMinimumDistance: 2,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true}, // they are the misspelt command's
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("%s has no command %q; did you mean %s?", name, args[0], strings.Join(near, " or "))
			}
			return fmt.Errorf("%s has no command %q; see %s --help", name, args[0], cmd.CommandPath())
		},
	}
	cmd.AddCommand(children...)
	return cmd
}

// needs accepts exactly the arguments named.
func needs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing: %s", names[len(args)], cmd.UseLine())
		case len(args) > len(names):
			return fmt.Errorf("%q is one argument too many: %s", args[len(names)], cmd.UseLine())
		}
		return nil
	}
}

// emptyFlag keeps a shell variable that is not set, as in --tls-ca "$CA", from turning a safeguard off.
func emptyFlag(flag *pflag.Flag) error {
	value, kind := flag.Value.String(), flag.Value.Type()
	if flag.Changed && (value == "" && kind == "string" || value == "[]" && kind == "stringSlice") {
		return fmt.Errorf("--%s is empty, and needs a value", flag.Name)
	}
	return nil
}
