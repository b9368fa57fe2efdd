package server

// clusterAPIs are about the nodes and who leads.
var clusterAPIs = []api{}
