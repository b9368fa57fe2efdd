package wiretest

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/wire"
)

// Intercept answers a request, perhaps by way of forward, which asks the real
// broker and returns nil if that fails. Returning nil hangs up.
type Intercept func(req kmsg.Request, forward func() kmsg.Response) kmsg.Response

// LoseAnswer lets the broker act on the request, and hangs up.
func LoseAnswer(_ kmsg.Request, forward func() kmsg.Response) kmsg.Response {
	forward()
	return nil
}

// HideFeatures makes an ApiVersions answer look like that of a broker without transaction.version.
func HideFeatures(_ kmsg.Request, forward func() kmsg.Response) kmsg.Response {
	resp := forward()
	if versions, ok := resp.(*kmsg.ApiVersionsResponse); ok {
		versions.FinalizedFeatures = nil
	}
	return resp
}

// Relay stands between a client and real brokers, and passes on one request of
// a connection at a time. The zero value changes nothing. It is safe for
// concurrent use.
type Relay struct {
	mu     sync.Mutex
	down   bool
	links  []net.Conn
	once   map[kmsg.Key][]Intercept
	always map[kmsg.Key]Intercept
}

// Once intercepts the next request of a kind that no earlier call has claimed.
// The channel is closed when f has returned.
func (r *Relay) Once(key kmsg.Key, f Intercept) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.once == nil {
		r.once = map[kmsg.Key][]Intercept{}
	}
	happened := make(chan struct{})
	r.once[key] = append(r.once[key], func(req kmsg.Request, forward func() kmsg.Response) kmsg.Response {
		defer close(happened)
		return f(req, forward)
	})
	return happened
}

// Always intercepts the requests of a kind that Once does not. A nil f ends that.
func (r *Relay) Always(key kmsg.Key, f Intercept) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.always == nil {
		r.always = map[kmsg.Key]Intercept{}
	}
	r.always[key] = f
}

// SetDown cuts every connection, and refuses new ones while down is true.
func (r *Relay) SetDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, link := range r.links {
		_ = link.Close()
	}
	r.down, r.links = down, nil
}

// Dialer leads through the relay.
func (r *Relay) Dialer() *kafka.Dialer {
	return &kafka.Dialer{DialFunc: func(ctx context.Context, network, addr string) (net.Conn, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.down {
			return nil, errors.New("the relay is down")
		}
		broker, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		near, far := net.Pipe()
		r.links = append(r.links, far)
		go r.serve(far, broker)
		return near, nil
	}}
}

func (r *Relay) serve(client, broker net.Conn) {
	defer func() { _, _ = client.Close(), broker.Close() }()
	for {
		c, err := readCall(client)
		if err != nil {
			return
		}
		resp := r.intercept(kmsg.Key(c.req.Key()))(c.req, func() kmsg.Response { return c.forward(broker) })
		if resp == nil || !c.reply(client, resp) {
			return
		}
	}
}

func (r *Relay) intercept(key kmsg.Key) Intercept {
	r.mu.Lock()
	defer r.mu.Unlock()
	if waiting := r.once[key]; len(waiting) > 0 {
		r.once[key] = waiting[1:]
		return waiting[0]
	}
	if f := r.always[key]; f != nil {
		return f
	}
	return func(_ kmsg.Request, forward func() kmsg.Response) kmsg.Response { return forward() }
}

func (c call) forward(broker net.Conn) kmsg.Response {
	format := kmsg.NewRequestFormatter(kmsg.FormatterClientID("relay"))
	if _, err := broker.Write(format.AppendRequest(nil, c.req, int32(c.id))); err != nil {
		return nil
	}
	frame, err := wire.ReadFrame(broker, nil, maxRequest)
	if err != nil || len(frame) < 4 {
		return nil
	}
	resp, body := c.req.ResponseKind(), frame[4:]
	if wire.HasFlexibleHeader(resp) {
		body, err = wire.SkipTags(body)
	}
	if err != nil || resp.ReadFrom(body) != nil {
		return nil
	}
	return resp
}
