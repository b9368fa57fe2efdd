package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/onceward/onceward/integration/internal/service"
)

// server is MySQL, Redis or a node of Kafka.
type server struct {
	service.Program
	up  bool
	dsn string
}

func (s *server) Start() error {
	err := s.Program.Start()
	s.up = err == nil
	return err
}

// Kill first lets the script finish setting the folder up, as the program that does so would outlive it.
func (s *server) Kill() error {
	if s.up {
		s.up = false
		_ = await(context.Background(), s.Crashed, s.readDSN) // It is killed whatever came of that.
	}
	return s.Program.Kill()
}

func (s *server) readDSN() error {
	dsn, err := os.ReadFile(filepath.Join(s.Dir, "dsn"))
	s.dsn = strings.TrimSpace(string(dsn))
	return err
}

// serve returns once ping succeeds.
func (r *rig) serve(ctx context.Context, kind string, ping func(dsn string) error, options ...string) (*server, error) {
	dir, err1 := os.MkdirTemp(r.dir, kind)
	port, err2 := service.FindPort()
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	s := &server{Program: service.Program{Kind: kind, Dir: dir, Port: port, Options: options}}
	if err := s.Start(); err != nil {
		return nil, err
	}
	err := await(ctx, s.Crashed, func() error {
		if err := errors.Join(s.readDSN(), listens(ctx, service.Address(port))); err != nil {
			return err
		}
		return ping(s.dsn)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", kind, err), s.stop())
	}
	return s, nil
}

func (s *server) stop() error { return errors.Join(s.Kill(), os.RemoveAll(s.Dir)) }
