package wire

import (
	"context"
	"fmt"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// FirstPrivateKey starts the request keys that only Onceward's broker nodes
// exchange. They are not advertised, and carry the version that the sender set.
const FirstPrivateKey = 32000

// spoken returns the versions of a request that our clients fill in correctly.
// Each range ends before the request changes shape, as when topic ids replace
// names or one group becomes a list.
func spoken(key kmsg.Key) (lowest, highest int16) {
	switch key {
	case kmsg.Produce:
		return 3, 11
	case kmsg.Fetch:
		return 9, 12
	case kmsg.ListOffsets:
		return 4, 7
	case kmsg.Metadata:
		return 7, 12
	case kmsg.OffsetCommit:
		return 6, 8
	case kmsg.OffsetFetch:
		return 5, 7
	case kmsg.FindCoordinator:
		return 1, 3
	case kmsg.JoinGroup:
		return 2, 9
	case kmsg.Heartbeat:
		return 0, 4
	case kmsg.LeaveGroup:
		return 0, 5 // set both MemberID and, for 3 and up, Members
	case kmsg.SyncGroup:
		return 0, 5
	case kmsg.CreateTopics:
		return 4, 7
	case kmsg.DeleteTopics:
		return 1, 5
	case kmsg.CreatePartitions:
		return 0, 3
	case kmsg.DescribeConfigs:
		return 1, 4
	case kmsg.DescribeGroups:
		return 0, 5
	case kmsg.InitProducerID:
		return 0, 4
	case kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.EndTxn:
		return 2, 3
	case kmsg.TxnOffsetCommit:
		return 3, 3
	case kmsg.OffsetForLeaderEpoch:
		return 2, 4
	case kmsg.SASLHandshake:
		return 1, 1
	case kmsg.SASLAuthenticate:
		return 0, 2
	default:
		return 0, 0
	}
}

// Pin returns req for sending in just that version, which suits a version that
// changes what the request means.
func Pin(req kmsg.Request, version int16) kmsg.Request { return pinned{req, version} }

type pinned struct {
	kmsg.Request
	version int16
}

func (c *Conn) learnVersions(ctx context.Context) error {
	resp, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, c)
	if err != nil {
		return err
	}
	if err := Error(resp.ErrorCode); err != nil {
		return fmt.Errorf("ask %s for its versions: %w", c.addr, err)
	}
	c.versions = make(map[int16]kmsg.ApiVersionsResponseApiKey, len(resp.ApiKeys))
	for _, api := range resp.ApiKeys {
		c.versions[api.ApiKey] = api
	}
	return nil
}

func (c *Conn) chooseVersion(req kmsg.Request) error {
	key := kmsg.Key(req.Key())
	if key == kmsg.ApiVersions || key >= FirstPrivateKey {
		return nil
	}
	lowest, highest := spoken(key)
	if p, ok := req.(pinned); ok {
		lowest, highest = p.version, p.version
	}
	served, ok := c.versions[req.Key()]
	if !ok || served.MaxVersion < lowest || served.MinVersion > highest {
		return fmt.Errorf("%s serves no version of %s from %d to %d: %w", c.addr, key.Name(), lowest, highest, kafka.UnsupportedVersion)
	}
	req.SetVersion(min(highest, served.MaxVersion))
	return nil
}
