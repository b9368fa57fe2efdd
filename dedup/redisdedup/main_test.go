package redisdedup

import (
	"testing"

	"go.uber.org/goleak"
)

// What needs a server is tested in integration/redisstore and integration/storecontract.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }
