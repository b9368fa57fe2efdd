package sqldedup_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedup/sqldedup"
)

func TestEveryProblemWithAConfigIsNamed(t *testing.T) {
	for _, c := range []struct {
		config   sqldedup.Config
		mentions []string
	}{
		{sqldedup.Config{}, []string{"db is nil", "Name is empty"}},
		{
			sqldedup.Config{
				Name: strings.Repeat("x", sqldedup.MaxNameBytes+1), Isolation: sql.LevelReadUncommitted,
				MaxBatch: 4097, MaxTxTime: -1, RetryInterval: -2, RetryTimeout: -3,
			},
			[]string{
				"Name is too large", "Isolation is Read Uncommitted", "MaxBatch is 4097",
				"MaxTxTime is -1ns", "RetryInterval is -2ns", "RetryTimeout is -3ns",
			},
		},
	} {
		_, err := sqldedup.MySQL(t.Context(), nil, c.config)
		for _, mention := range c.mentions {
			if !strings.Contains(fmt.Sprint(err), mention) {
				t.Errorf("error %q does not mention %q", err, mention)
			}
		}
	}
}
