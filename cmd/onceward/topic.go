package main

import "github.com/spf13/cobra"

func topicCommand() *cobra.Command {
	return parentCommand("topic", "Create, inspect, change and copy topics",
		topicCreateCommand(), topicListCommand(), topicDescribeCommand(), topicAlterCommand(), topicDeleteCommand(),
		repartitionCommand(), coalesceCommand())
}
