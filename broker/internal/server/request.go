package server

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/broker/internal/peer"
	"github.com/onceward/onceward/internal/wire"
)

const (
	maxProduceRequest = 100 << 20
	maxOtherRequest   = 8 << 20
	// maxStrangerRequest holds during a login and before it.
	maxStrangerRequest = 16 << 10
	// fixedHeader is key, version, correlation id and the length of the client id.
	fixedHeader = 10
)

type header struct {
	correlationID int32
	clientID      string
	// entries counts what the body names.
	entries int
}

// parseRequest decodes a frame. Its errors wrap wire.ErrMalformed, since the
// protocol has no way to answer them.
func parseRequest(frame []byte) (head header, req kmsg.Request, err error) {
	if len(frame) < fixedHeader {
		return head, nil, fmt.Errorf("%w: request of %d bytes", wire.ErrMalformed, len(frame))
	}
	key, version := int16(binary.BigEndian.Uint16(frame)), int16(binary.BigEndian.Uint16(frame[2:]))
	idLength, body := max(0, int(int16(binary.BigEndian.Uint16(frame[8:])))), frame[fixedHeader:]
	if idLength > len(body) {
		return head, nil, fmt.Errorf("%w: the client id is cut short", wire.ErrMalformed)
	}
	head, body = header{correlationID: int32(binary.BigEndian.Uint32(frame[4:])), clientID: string(body[:idLength])}, body[idLength:]

	req = newRequest(key, version)
	switch {
	case req == nil && key == kmsg.ApiVersions.Int16():
		return head, &kmsg.ApiVersionsRequest{Version: version}, nil
	case req == nil:
		return head, nil, fmt.Errorf("%w: version %d of request %d (%s) is not served", wire.ErrMalformed, version, key, kmsg.NameForKey(key))
	case req.IsFlexible():
		if body, err = wire.SkipTags(body); err != nil {
			return head, nil, err
		}
	}
	if head.entries, err = entries(req, body); err == nil {
		err = req.ReadFrom(body)
	}
	if err != nil {
		return head, nil, fmt.Errorf("%w: %s request: %w", wire.ErrMalformed, kmsg.NameForKey(key), err)
	}
	return head, req, nil
}

// newRequest returns nil unless the version is served.
func newRequest(key, version int16) kmsg.Request {
	switch {
	case key == peer.FetchKey && version == peer.FetchVersion:
		return peer.NewFetch()
	case key >= wire.FirstPrivateKey && key != peer.FetchKey && version == 0:
		return &peer.Blob{Kind: key}
	case !serves(key, version):
		return nil
	}
	req := kmsg.RequestForKey(key)
	req.SetVersion(version)
	return req
}

// begin does the part of a request that must keep its order. It returns nil if no answer is due.
func (s *Server) begin(from caller, req kmsg.Request) reply {
	switch req := req.(type) {
	case *peer.Fetch:
		return s.followerFetch(from, req)
	case *peer.Blob:
		return s.fromPeer(from, req)
	case *kmsg.ApiVersionsRequest:
		return apiVersions(req)
	}
	return findAPI(req.Key(), req.GetVersion()).begin(s, from, req)
}
