package sqlstore_test

import (
	"testing"

	"github.com/onceward/onceward/integration/mysqltest"
	"github.com/onceward/onceward/internal/sqlcontract/property"
)

func TestWritesLeaveTheTablesAsOneByOne(t *testing.T) {
	onEach(t, func(t *testing.T, server mysqltest.Server) {
		t.Run("PlainDSN", func(t *testing.T) { property.CheckWrites(t, database(server, nil)) })
		t.Run("ClientFoundRowsAndOtherOptions", func(t *testing.T) { property.CheckWrites(t, database(server, unusualOptions(server))) })
	})
}
