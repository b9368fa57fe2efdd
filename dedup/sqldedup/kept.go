package sqldedup

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/onceward/onceward/internal/sqlrow"
)

const (
	// keptColumns hold a message, in the tables of conflicts and of parked messages.
	keptColumns = "scope, id, partition_id, log_offset, message_time, message_key, payload, headers"

	// One read takes at most pageRows, and stops early after pageBytes.
	pageRows  = 256
	pageBytes = 4 << 20
	// firstStride is how many rows are asked for while their size is unknown.
	firstStride = 16
)

// keptSize is what counts against MaxKeptBytes.
func keptSize(m *kafka.Message) int {
	size := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// keptArgs returns the values of the store column and of keptColumns.
func (s *Store) keptArgs(id string, m *kafka.Message) []any {
	return []any{
		[]byte(s.config.Name), []byte(m.Topic), []byte(id), m.Partition, m.Offset, millis(m.Time),
		m.Key, m.Value, sqlrow.AppendHeaders(nil, m.Headers),
	}
}

// keptRow is the part that the two tables have in common.
type keptRow struct {
	seq     int64
	id      string
	message kafka.Message
}

// scan reads seq and keptColumns into r, and the columns after them into more.
func (r *keptRow) scan(rows *sql.Rows, more ...any) error {
	var (
		m       = &r.message
		sent    sql.NullInt64
		headers []byte
	)
	err := rows.Scan(append([]any{
		&r.seq, &m.Topic, &r.id, &m.Partition, &m.Offset, &sent, &m.Key, &m.Value, &headers,
	}, more...)...)
	if err != nil {
		return err
	}
	if sent.Valid {
		m.Time = time.UnixMilli(sent.Int64)
	}
	if m.Headers, err = sqlrow.DecodeHeaders(headers); err != nil {
		return fmt.Errorf("row %d: %w", r.seq, err)
	}
	return nil
}

// keptTable says how to read the rows of one table as values of type T.
type keptTable[T any] struct {
	name string
	// columns begin with keptColumns.
	columns string
	scan    func(*sql.Rows, *keptRow) (T, error)
}

// stride is how many rows to ask for. The server sends them all even if we stop
// at pageBytes, so it goes by the size of those that came last.
type stride struct{ learned atomic.Int64 }

func (s *stride) rows() int { return cmp.Or(int(s.learned.Load()), firstStride) }

func (s *stride) learn(rows, size int) {
	if rows > 0 {
		s.learned.Store(min(int64(max(s.rows(), 2*rows)), int64(rows)*pageBytes/int64(max(size, 1))+1))
	}
}

// page returns the first rows that where picks, oldest first, and the seq of the last of them.
func (k keptTable[T]) page(ctx context.Context, s *Store, where string, reads *stride, limit int) (page []T, last int64, err error) {
	query := fmt.Sprintf("SELECT seq, %s FROM %s%s ORDER BY seq LIMIT %d", k.columns, k.name, where, min(limit, reads.rows()))
	size := 0
	err = s.alone(ctx, func(conn *sql.Conn) error {
		page, size = nil, 0
		return sqlrow.Each(ctx, conn, query, func(rows *sql.Rows) error {
			var row keptRow
			value, err := k.scan(rows, &row)
			if err != nil {
				return err
			}
			page, last = append(page, value), row.seq
			if size += keptSize(&row.message); size >= pageBytes {
				return sqlrow.ErrEnough
			}
			return nil
		})
	})
	reads.learn(len(page), size)
	return page, last, err
}

// all yields the store's rows that meet condition. It holds no connection meanwhile,
// so the loop may use the database.
func (k keptTable[T]) all(ctx context.Context, s *Store, condition string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var reads stride
		for after := int64(0); ; {
			// SUBSTR hides the indexes by store, through which each page would sort all the rows that are left.
			where := fmt.Sprintf(" WHERE SUBSTR(store, 1) = %s AND seq > %d AND %s", s.name, after, condition)
			page, last, err := k.page(ctx, s, where, &reads, pageRows)
			if err != nil {
				yield(*new(T), fmt.Errorf("sqldedup: read %s: %w", k.name, err))
				return
			}
			if len(page) == 0 {
				return
			}
			for _, value := range page {
				if !yield(value, nil) {
					return
				}
			}
			after = last
		}
	}
}
