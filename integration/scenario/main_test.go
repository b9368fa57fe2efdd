// Package scenario_test runs each test unchanged on Onceward's broker and on Apache Kafka.
package scenario_test

import (
	"testing"

	"github.com/onceward/onceward/integration/kafkatest"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }
