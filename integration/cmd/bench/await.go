package main

import (
	"context"
	"errors"
	"net"
	"time"
)

// await asks until check returns nil, or hopeless an error. It pauses for a
// fiftieth of the time so far, so that the wait is timed to 2% and costs little.
func await(ctx context.Context, hopeless, check func() error) error {
	for began := time.Now(); ; {
		err := check()
		if err == nil {
			return nil
		}
		if cause := hopeless(); cause != nil {
			return cause
		}
		if time.Since(began) > runLimit {
			return err
		}
		select {
		case <-time.After(max(time.Since(began)/50, time.Millisecond)):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}

func listens(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}
