package shop_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/integration/kafkatest"
	"github.com/onceward/onceward/integration/mysqltest"
	"github.com/onceward/onceward/integration/redistest"
	"github.com/onceward/onceward/internal/shoptest"
)

func TestServingOnKafkaMySQLAndRedisThroughSIGKILL(t *testing.T) {
	t.Parallel()
	config := mysqltest.Config(t)
	flags := []string{"--brokers", strings.Join(kafkatest.Shared(t).Addrs(), ","), "--mysql", config.FormatDSN(), "--redis", redistest.URL(t)}
	names := []string{"e", "E", "é", "e ", "e\x00", "'); DROP TABLE stock; --"}
	first := serve(t, "", flags...)
	first.Ask(http.MethodPost, "/faults/kill-leader", "").Expect(t, http.StatusConflict, "--brokers was given")
	for i, name := range names {
		first.Post(fmt.Sprint(i), orderOf(name)).Expect(t, http.StatusCreated, "accepted")
	}
	first.Stop(os.Kill)

	second := serve(t, "", flags...)
	for i, name := range names {
		a := second.Post(fmt.Sprint(i), orderOf(name)).Expect(t, http.StatusCreated, "accepted")
		if a.Header.Get("Idempotent-Replayed") != "true" {
			t.Errorf("the key of %q was forgotten", name)
		}
		second.Await(a.Header.Get("Location"), `"state":"confirmed"`)
	}
	second.Await("/state.json", `"found":{"orders":"6","cents":"600","units":"6","confirmations":"6"},"lost":0,"doubled":0,"differences":null`)
	second.Close()
	if got := shoptest.ReadFigures(t, mysqltest.Open(t, config)); got != (shoptest.Figures{Orders: 6, Customers: 6, SKUs: 6, Totals: 600, Balances: 600, Units: 6}) {
		t.Errorf("the tables hold %+v", got)
	}
}

func TestAConfirmationOutlivesTemporaryBrokers(t *testing.T) {
	t.Parallel()
	config := mysqltest.Config(t)
	db := mysqltest.Open(t, config)
	first := serve(t, "", "--mysql", config.FormatDSN())
	execute(t, db, "RENAME TABLE confirmations TO away")
	first.Post("k", orderOf("1")).Expect(t, http.StatusCreated, "accepted")
	first.Await("/state.json", `"failure":"[^"]*confirmations`) // which the ledger reads once the order is applied
	for tick := time.Tick(10 * time.Millisecond); shoptest.Number(t, db, "SELECT COUNT(*) FROM onceward_outbox") > 0; {
		<-tick
	}
	first.Stop(os.Kill)
	execute(t, db, "RENAME TABLE away TO confirmations")

	status, _ := shop(t, "", "--mysql", config.FormatDSN(), "--input", "-", "--chaos=false")
	if sent := shoptest.Number(t, db, "SELECT COUNT(*) FROM confirmations"); status != 0 || sent != 1 {
		t.Errorf("exit status %d, with %d confirmations", status, sent)
	}
}
