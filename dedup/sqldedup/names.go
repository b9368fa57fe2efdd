package sqldedup

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/onceward/onceward/dedup"
	"github.com/onceward/onceward/internal/sqlrow"
)

// StoreNames returns, sorted, the Config.Name of every store in s's database that
// holds, or has pruned, an id. Any name can be opened, so this is how a tool tells a
// mistyped one from a store in which nothing is wrong.
func (s *Store) StoreNames(ctx context.Context) ([]string, error) {
	var names []string
	err := s.alone(ctx, func(conn *sql.Conn) error {
		names = nil
		// A store whose claims have all been pruned has a horizon.
		for _, table := range []string{"onceward_claims", "onceward_horizons"} {
			// Each step is one seek in the primary key, where DISTINCT may read every claim.
			for after := ""; ; {
				var next sql.NullString
				query := fmt.Sprintf("SELECT MIN(store) FROM %s WHERE store > %s", table, sqlrow.AppendBytes(nil, after))
				if err := conn.QueryRowContext(ctx, query).Scan(&next); err != nil {
					return err
				}
				if !next.Valid {
					break
				}
				names, after = append(names, next.String), next.String
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("sqldedup: list the stores: %w: %w", dedup.ErrUnavailable, err)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
