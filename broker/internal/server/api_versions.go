package server

import (
	"regexp"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// software is what Kafka takes for a client's name and version (KIP-511).
var software = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

// apiVersions answers a version that is too new in version 0, which every client can read.
func apiVersions(req *kmsg.ApiVersionsRequest) reply {
	resp := kmsg.NewPtrApiVersionsResponse()
	if serves(req.Key(), req.Version) {
		resp.Version = req.Version
	} else {
		resp.ErrorCode = code(kafka.UnsupportedVersion)
	}
	if resp.Version >= 3 && (!software.MatchString(req.ClientSoftwareName) || !software.MatchString(req.ClientSoftwareVersion)) {
		resp.ErrorCode = code(kafka.InvalidRequest)
		return ready(resp)
	}
	for _, api := range served {
		resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: api.key, MinVersion: api.lowest, MaxVersion: api.highest})
	}
	const feature, level = "transaction.version", 2 // the epoch rises with each transaction (KIP-890)
	resp.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: feature, MinVersion: 1, MaxVersion: level}}
	resp.FinalizedFeatures, resp.FinalizedFeaturesEpoch = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: feature, MinVersionLevel: level, MaxVersionLevel: level}}, 0
	return ready(resp)
}
