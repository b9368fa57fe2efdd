package server

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// api is one of Kafka's requests, and the versions of it that are served.
type api struct {
	key             int16
	lowest, highest int16
	begin           func(*Server, caller, kmsg.Request) reply
}

func serving[Request kmsg.Request](lowest, highest int16, begin func(*Server, caller, Request) reply) api {
	var none Request
	return api{none.Key(), lowest, highest, func(s *Server, from caller, req kmsg.Request) reply { return begin(s, from, req.(Request)) }}
}

// served lists all requests. Those that set up a connection have no begin.
var served = slices.Concat(topicAPIs, coordinatorAPIs, clusterAPIs, []api{
	{key: kmsg.ApiVersions.Int16(), highest: 4},
	{key: kmsg.SASLHandshake.Int16(), highest: 1},
	{key: kmsg.SASLAuthenticate.Int16(), highest: 2},
})

// findAPI returns nil unless the version is served.
func findAPI(key, version int16) *api {
	for i := range served {
		if a := &served[i]; a.key == key && a.lowest <= version && version <= a.highest {
			return a
		}
	}
	return nil
}

func serves(key, version int16) bool { return findAPI(key, version) != nil }
