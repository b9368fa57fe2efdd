package differential_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

const (
	patience  = 2 * time.Minute
	maxAnswer = 100 << 20
)

// errHungUp is an answer like any other: Kafka gives it to what it cannot serve.
var errHungUp = errors.New("connection closed")

// conn sends each request as it is, which no client library would.
type conn struct{ net.Conn }

func dial(addr string) (conn, error) {
	socket, err := net.DialTimeout("tcp", addr, patience)
	return conn{socket}, err
}

// exchange returns an empty response with any error.
func (c conn) exchange(req kmsg.Request) (kmsg.Response, error) {
	resp, err := c.roundTrip(req)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		err = errHungUp
	}
	if err != nil {
		return req.ResponseKind(), err
	}
	return resp, nil
}

func (c conn) roundTrip(req kmsg.Request) (kmsg.Response, error) {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("differential"))
	if _, err := c.Write(formatter.AppendRequest(nil, req, 1)); err != nil {
		return nil, err
	}
	resp := req.ResponseKind()
	if produce, ok := req.(*kmsg.ProduceRequest); ok && produce.Acks == 0 {
		// Only the answer to a later request shows that this one is done, and the connection open.
		_, err := c.roundTrip(kmsg.NewPtrApiVersionsRequest())
		return resp, err
	}
	frame, err := wire.ReadFrame(c, nil, maxAnswer)
	if err != nil {
		return nil, err
	}
	if len(frame) < 6 {
		return nil, fmt.Errorf("an answer of %d bytes", len(frame))
	}
	body := frame[4:]
	if wire.HasFlexibleHeader(resp) {
		if body, err = wire.SkipTags(body); err != nil {
			return nil, err
		}
	}
	if req.Key() == kmsg.ApiVersions.Int16() && body[1] == 35 {
		resp.SetVersion(0) // in which an unknown version is refused
	}
	return resp, resp.ReadFrom(body)
}
