package main

import "github.com/spf13/cobra"

func topicCommand() *cobra.Command {
	cmd := parentCommand("topic", "Create, inspect, change and copy topics",
		topicCreateCommand(), topicListCommand(), topicDescribeCommand(), topicAlterCommand(), topicDeleteCommand())
	cmd.AddCommand(repartitionCommand(), coalesceCommand())
	return cmd
}
