package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"

	"github.com/onceward/onceward/integration/internal/service"
)

// These ports lie below those that the system gives to outgoing connections, and
// those of the tests' servers, so that none is taken while its process is down.
const (
	firstPort = 12000
	blockSize = 100
	blocks    = 70
)

// portBlock hands out the ports of one run. Other runs keep off a block while its
// first port is bound.
type portBlock struct {
	lock      net.Listener
	next, end int
}

func reservePorts() (*portBlock, error) {
	var err error
	for _, block := range rand.Perm(blocks) {
		first := firstPort + block*blockSize
		var lock net.Listener
		if lock, err = net.Listen("tcp", service.Address(first)); err == nil {
			return &portBlock{lock, first + 1, first + blockSize}, nil
		}
	}
	return nil, fmt.Errorf("no block of ports is free: %w", err)
}

func (b *portBlock) take() (addr string, err error) {
	for b.next < b.end {
		addr = service.Address(b.next)
		b.next++
		if listener, err := net.Listen("tcp", addr); err == nil {
			return addr, listener.Close()
		}
	}
	return "", errors.New("too many ports of this run's block are in use")
}
