package scenario_test

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/segmentio/kafka-go"
)

// lifeline is one client's network. To cut it is to crash or freeze that client,
// as far as the brokers can tell.
type lifeline struct {
	mu    sync.Mutex
	conns []net.Conn
	down  bool
}

func (l *lifeline) dialer() *kafka.Dialer {
	return &kafka.Dialer{DialFunc: func(ctx context.Context, network, addr string) (net.Conn, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.down {
			return nil, errors.New("the test has cut the network")
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil {
			l.conns = append(l.conns, conn)
		}
		return conn, err
	}}
}

func (l *lifeline) setDown(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = down
	for _, conn := range l.conns {
		_ = conn.Close()
	}
}
