package main

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/internal/admin"
)

// completionPatience is how long a shell waits for the cluster at a press of Tab.
const completionPatience = 2 * time.Second

// completeFlag offers for a flag's value what complete offers for a first argument.
func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	err := cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return complete(cmd, nil, typed)
	})
	if err != nil {
		panic(err) // there is no such flag
	}
}

// completeTopics offers the cluster's topics for the first n arguments.
func (f *clientFlags) completeTopics(n int) cobra.CompletionFunc {
	return f.complete(n, func(ctx context.Context, client *admin.Client) (names []string, err error) {
		topics, err := client.Topics(ctx)
		for _, t := range topics {
			if !t.Internal {
				names = append(names, t.Name)
			}
		}
		return names, err
	})
}

// completeGroups offers the cluster's groups for the first argument.
func (f *clientFlags) completeGroups() cobra.CompletionFunc {
	return f.complete(1, func(ctx context.Context, client *admin.Client) ([]string, error) { return client.GroupNames(ctx) })
}

func (f *clientFlags) complete(n int, list func(context.Context, *admin.Client) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		client, err := f.admin()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer client.Close()
		var names []string
		if len(args) < n {
			ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
			defer cancel()
			names, _ = list(ctx, client) // a shell has no place for an error, and can use part of a list
		}
		return slices.DeleteFunc(names, func(name string) bool {
			return !strings.HasPrefix(name, typed) || strings.ContainsFunc(name, specialInShell)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// specialInShell keeps a group's name, which any client can choose, from being expanded by a completion script.
func specialInShell(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-/@+", r)
}
