package main

import (
	"context"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/producer"
)

// unfinished returns the orders that an earlier run accepted but did not get
// to apply, unless this run's input has them as well.
func (b *book) unfinished(tables figures, in input) (left []entry) {
	coming := map[string]bool{}
	for _, e := range in.orders {
		coming[e.ID] = true
	}
	for _, e := range b.orders[:b.saved] {
		if len(tables.orders[e.ID]) == 0 && !coming[e.ID] {
			left = append(left, e)
		}
	}
	return left
}

// findStranded returns the applied orders whose confirmations may have gone with the temporary brokers of an
// earlier run, as with --mysql and no --dir. Once a run has used lasting brokers it returns none, since those may yet deliver them.
func (s *shop) findStranded(ctx context.Context, b *book, tables figures) (stranded []entry, err error) {
	const lastingBrokers = "lasting brokers"
	var used bool
	if err := s.db.own.QueryRowContext(ctx, "SELECT COUNT(*) FROM shop_settings WHERE name = ?", lastingBrokers).Scan(&used); err != nil || used {
		return nil, err
	}
	if s.embedded == nil || s.dir != "" {
		if _, err := s.db.setting(ctx, lastingBrokers, func() (string, error) { return "used", nil }); err != nil {
			return nil, err
		}
	}
	for _, e := range b.orders[:b.saved] {
		if len(tables.orders[e.ID]) > 0 {
			stranded = append(stranded, e)
		}
	}
	return s.unconfirmed(ctx, stranded)
}

// confirmStranded publishes those confirmations anew that the outbox turns out not to have.
func (s *shop) confirmStranded(ctx context.Context, p *producer.Producer) error {
	if len(s.stranded) == 0 {
		return nil
	}
	topic := s.db.confirmationTopic()
	if err := s.awaitCommitted(ctx, topic); err != nil {
		return err
	}
	gone, err := s.unconfirmed(ctx, s.stranded)
	if err != nil {
		return err
	}
	for _, e := range gone {
		if err := p.SendAsync(ctx, producer.WithID(kafka.Message{Topic: topic, Key: []byte(e.Customer), Value: []byte(e.ID)}, e.ID), nil); err != nil {
			return err
		}
	}
	return p.Flush(ctx)
}

func (s *shop) unconfirmed(ctx context.Context, orders []entry) (left []entry, err error) {
	mailed, err := s.mailer.sent(ctx)
	confirmed := map[string]bool{}
	for _, id := range mailed {
		confirmed[id] = true
	}
	for _, e := range orders {
		if !confirmed[e.ID] {
			left = append(left, e)
		}
	}
	return left, err
}
