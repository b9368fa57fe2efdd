package upstream

var kgoLeftOut = []omission{
	{reason: "The broker has no KIP-848 groups.", skipsItself: true, tests: []string{
		"Test848RegexBrokerResolves", "TestGroupSimple/848",
		"TestGroupETL/range/848", "TestGroupETL/sticky/848", "TestGroupETL/sticky/848/static",
		"TestTxnEtl/range/848", "TestTxnEtl/sticky/848", "TestTxnEtl/sticky/848/static",
	}},
	{reason: "The broker has no share groups.", skipsItself: true, tests: []string{
		"TestConsumeRegexShareSkipsInternal", "TestShareGroup", "TestShareGroupAckOnClose", "TestShareGroupETL", "TestShareGroupOffsetsAdmin",
	}},
	{reason: "It logs in with OAUTHBEARER and an unsigned token. The broker has PLAIN and SCRAM.", skipsItself: true, tests: []string{
		"TestOAuthAuth",
	}},
	{reason: "It needs a broker that does not advertise Produce 2. Kafka 4.1.1 advertises and refuses it, as the broker does.", skipsItself: true, tests: []string{
		"TestIssueProduceBrokerTooOldFailsRecords",
	}},
}

var kafkaGoLeftOut = []omission{
	{reason: "The broker has no ACLs.", tests: []string{"TestClientCreateACLs", "TestClientDeleteACLs", "TestClientDescribeACLs"}},
	{reason: "The broker has no quotas.", tests: []string{"TestClientAlterClientQuotas"}},
	{reason: "They skip themselves on every broker.", skipsItself: true, tests: []string{"TestConsumerGroupWithMissingTopic", "TestReadTruncatedMessages"}},
	{reason: "They panic on Kafka 4.1.1 too: their helper getOffsets calls a nil function.", tests: []string{
		"TestReaderConsumerGroup/consumer_group_commits_on_close",
		"TestReaderConsumerGroup/verify_offset_committed",
		"TestReaderConsumerGroup/verify_offset_committed_when_using_interval_committer",
	}},
	{reason: "It reaches no broker, and races within kafka-go: Reader drops the error of a join that fails before FetchMessage has begun to wait.", tests: []string{
		"TestErrorCannotConnectGroupSubscription",
	}},
	{reason: "It expects two readers to get equal shares of three partitions, and fails on Kafka 4.1.1 too.", tests: []string{
		"TestReaderConsumerGroup/consumer_group_rebalance",
	}},
	{reason: "It asks for segments of 200 bytes, which Kafka 4.1.1 refuses too.", tests: []string{"TestReaderReadCompactedMessage"}},
	{reason: "It commits under a static id that its member never had, which Kafka 4.1.1 refuses too.", tests: []string{"TestClientTxnOffsetCommit"}},
	{reason: "They change users by request. The broker's come from its configuration, since without ACLs any user could change any other.", tests: []string{
		"TestAlterUserScramCredentials", "TestDescribeUserScramCredentials",
	}},
	{reason: "It logs in and writes on one port, and deletes the topic on another that needs no login. A node has one listener.", tests: []string{
		"TestWriter/writing_a_message_with_SASL_Plain_authentication",
	}},
}
