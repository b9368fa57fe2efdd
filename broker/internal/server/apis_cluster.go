package server

// clusterAPIs are about the nodes and who leads.
var clusterAPIs = []api{
	serving(0, 2, (*Server).describeCluster),
	serving(0, 2, (*Server).describeQuorum),
	serving(0, 2, (*Server).electLeaders),
	serving(0, 0, (*Server).listReassignments),
	serving(0, 1, (*Server).alterReassignments),
}
