package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// parentCommand only holds others.
func parentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short}
	cmd.AddCommand(children...)
	refuseUnknownChildren(cmd)
	return cmd
}

// refuseUnknownChildren makes parent fail on a word that names none of its commands. cobra would print help, and succeed.
func refuseUnknownChildren(parent *cobra.Command) {
	parent.Args, parent.SuggestionsMinimumDistance = cobra.ArbitraryArgs, 2
	parent.FParseErrWhitelist.UnknownFlags = true // they are the misspelt command's
	parent.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		typed := cmd.CommandPath() + " " + args[0]
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return fmt.Errorf("there is no command %q; did you mean %s?", typed, strings.Join(near, " or "))
		}
		return fmt.Errorf("there is no command %q; see %s --help", typed, cmd.CommandPath())
	}
}

// needs accepts exactly the arguments named.
func needs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case slices.Contains(args, ""):
			return fmt.Errorf("an argument is empty: %s", cmd.UseLine())
		case len(args) < len(names):
			return fmt.Errorf("%s is missing: %s", names[len(args)], cmd.UseLine())
		case len(args) > len(names):
			return fmt.Errorf("%q is one argument too many: %s", args[len(names)], cmd.UseLine())
		}
		return nil
	}
}

// refuseEmpty keeps a shell variable that is not set, as in --users-file "$USERS", from turning a safeguard off.
func refuseEmpty(set *pflag.FlagSet) (err error) {
	set.Visit(func(flag *pflag.Flag) { err = errors.Join(err, emptyFlag(flag)) })
	return err
}

func emptyFlag(flag *pflag.Flag) error {
	value, kind := flag.Value.String(), flag.Value.Type()
	if flag.Changed && (value == "" && kind == "string" || value == "[]" && kind == "stringSlice") {
		return fmt.Errorf("--%s is empty, and needs a value", flag.Name)
	}
	return nil
}

// excludes refuses flag together with any of the others.
func excludes(set *pflag.FlagSet, flag string, others ...string) error {
	if i := slices.IndexFunc(others, set.Changed); i >= 0 && set.Changed(flag) {
		return fmt.Errorf("--%s and --%s do not go together: leave one out", flag, others[i])
	}
	return nil
}

// separator is a flag for the text between a key and a value. It takes \t for a tab, which is hard to type in a shell.
type separator string

func (s *separator) String() string { return string(*s) }

func (*separator) Type() string { return "string" }

func (s *separator) Set(text string) error {
	*s = separator(strings.ReplaceAll(text, `\t`, "\t"))
	return nil
}

// explainFlag names the flags that may have been meant. It does not repeat an unknown flag's value, which may be a password.
func explainFlag(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		name := unknown.GetSpecifiedName()
		if unknown.GetSpecifiedShortnames() != "" {
			return fmt.Errorf("unknown flag: -%s; long names take two dashes; see %s --help", name, cmd.CommandPath())
		}
		names := &cobra.Command{SuggestionsMinimumDistance: 2} // cobra compares only the names of commands
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			names.AddCommand(&cobra.Command{Use: flag.Name, Run: func(*cobra.Command, []string) {}})
		})
		if near := names.SuggestionsFor(name); len(near) > 0 {
			err = fmt.Errorf("%w (did you mean --%s?)", err, strings.Join(near, " or --"))
		}
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}
