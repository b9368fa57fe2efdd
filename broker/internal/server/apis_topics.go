package server

// topicAPIs read, write and administer topics.
var topicAPIs = []api{
	serving(0, 12, (*Server).produce), // 0 to 2 are refused, but librdkafka does not compress without them
	serving(4, 13, (*Server).fetch),
	serving(1, 10, (*Server).listOffsets),
	serving(2, 4, (*Server).offsetForLeaderEpoch),
	serving(0, 12, (*Server).metadata),
	serving(0, 7, (*Server).createTopics),
	serving(0, 6, (*Server).deleteTopics),
	serving(0, 2, (*Server).deleteRecords),
	serving(0, 3, (*Server).createPartitions),
	serving(0, 4, (*Server).describeConfigs),
	serving(0, 2, (*Server).alterConfigs),
	serving(0, 1, (*Server).incrementalAlterConfigs),
	serving(0, 0, (*Server).describeProducers),
	serving(0, 4, (*Server).describeLogDirs),
	serving(0, 0, (*Server).describeTopicPartitions),
}
