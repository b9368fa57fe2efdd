package server

// coordinatorAPIs are those of groups and transactions.
var coordinatorAPIs = []api{
	serving(0, 4, (*Server).findCoordinator),
	serving(0, 9, (*Server).joinGroup),
	serving(0, 5, (*Server).syncGroup),
	serving(0, 4, (*Server).heartbeat),
	serving(0, 5, (*Server).leaveGroup),
	serving(2, 8, (*Server).offsetCommit),
	serving(1, 8, (*Server).offsetFetch),
	serving(0, 5, (*Server).initProducerID),
	serving(0, 3, (*Server).addPartitionsToTxn),
	serving(0, 4, (*Server).addOffsetsToTxn),
	serving(0, 5, (*Server).endTxn),
	serving(0, 5, (*Server).txnOffsetCommit),
	serving(0, 5, (*Server).listGroups),
	serving(0, 6, (*Server).describeGroups),
	serving(0, 2, (*Server).deleteGroups),
	serving(0, 0, (*Server).offsetDelete),
	serving(0, 2, (*Server).listTransactions),
	serving(0, 0, (*Server).describeTransactions),
	serving(1, 1, (*Server).writeTxnMarkers),
}
