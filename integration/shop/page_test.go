package shop_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/onceward/onceward/integration/browsertest"
	"github.com/onceward/onceward/internal/shoptest"
)

func serve(t *testing.T, stdin string, flags ...string) *shoptest.Server {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, append(flags, "--serve", ":0")...)
	cmd.Stdin, cmd.Env = strings.NewReader(stdin), append(os.Environ(), "TMPDIR="+t.TempDir())
	return shoptest.Serve(t, cmd)
}

// orderOf has name for its id, its customer and its sku.
func orderOf(name string) string {
	quoted, _ := json.Marshal(name)
	return fmt.Sprintf(`{"id":%s,"customer":%[1]s,"lines":[{"sku":%[1]s,"quantity":1,"unit_cents":100}]}`, quoted)
}

func awaitStopped(page *browsertest.Page, layer string, atLeast int) {
	page.Await(fmt.Sprintf(`Number(document.querySelector("#%s strong")?.textContent) >= %d`, layer, atLeast))
}

func TestPageStopsDuplicatesInEachLayerAndKeepsTheBooksRight(t *testing.T) {
	t.Parallel()
	shop := serve(t, "")
	page := browsertest.Open(t, shop.URL)
	page.AwaitText("#verdict p", "No orders yet.")
	page.Screenshot("shop-empty")

	page.DoubleClick("#place")
	page.AwaitText("#atAPI strong", "1")
	page.AwaitText("#orders .pill", "confirmed")
	page.AwaitText("#books .cents.good", "$24.50")
	page.Click("#resend")
	awaitStopped(page, "atDatabase", 1)
	page.AwaitText("#verdict p", "1 order in the books, once.")

	// With no stream, a button brings an order of its own.
	page.Click("#drop-ack")
	page.AwaitText("#drop-ack-note", "Stored, but the reply is lost. 1 so far.")
	awaitStopped(page, "atBroker", 1)
	page.AwaitText("#books .confirmations.good", "2")

	page.Click("#stream")
	page.Click("#kill-leader")
	page.Await(`/took over|1 so far/.test(document.querySelector("#kill-leader-note").textContent)`)
	page.Click("#crash-consumer")
	page.Click("#crash-mailer")
	awaitStopped(page, "atDatabase", 2)
	awaitStopped(page, "atMailer", 1)
	page.AwaitText("#kill-leader-note", "Another node takes over. 1 so far.")
	page.Click("#double-click")
	page.AwaitText("#atAPI strong", "2")
	page.Click("#reuse-key")
	page.AwaitText("#answers .pill", "422")
	page.Await(`document.querySelector("iframe").contentDocument.querySelectorAll(".node").length === 3`)

	for _, size := range []struct {
		name  string
		width int64
	}{{"wide", 1200}, {"middle", 800}, {"narrow", 360}} {
		page.Resize(size.width, 800)
		for _, scheme := range []string{"light", "dark"} {
			page.Prefer(scheme)
			page.Await(`document.querySelector("iframe").offsetHeight === document.querySelector("iframe").contentDocument.body.offsetHeight`)
			page.Screenshot("shop-" + size.name + "-" + scheme)
		}
		if browsertest.Eval[bool](page, "document.documentElement.scrollWidth > document.documentElement.clientWidth") {
			t.Errorf("at %d pixels the page scrolls sideways", size.width)
		}
	}
	if scores := page.Texts("#verdict .good strong"); len(page.Texts("#books .bad")) > 0 || strings.Join(scores, " ") != "0 0" {
		t.Errorf("lost and doubled: %v; the books: %v", scores, page.Texts("#books td"))
	}

	// The stream is still on, so the shop has orders to finish.
	report, _ := shop.Close()
	shoptest.ExpectFaults(t, report)
	page.AwaitText("#status", "Disconnected")
}

func TestNamesStayTextInPageLogAndReport(t *testing.T) {
	t.Parallel()
	const hostile, shown = "<img src=x onerror=\"document.title=1\">\x1b[31m\u202e", `<img src=x onerror="document.title=1">\x1b[31m\u202e`
	dir := t.TempDir()
	reused := strings.Replace(orderOf(hostile), "100", "200", 1)
	shop := serve(t, orderOf(hostile)+"\n"+reused, "--dir", dir, "--input", "-", "--chaos=false")
	page := browsertest.Open(t, shop.URL)
	page.AwaitText("#orders .pill", "confirmed")
	page.AwaitText("#orders .id", shown)
	page.AwaitText("#orders .customer", shown)
	page.AwaitText("#orders .item", "1 × "+shown)
	page.AwaitText("#kill-leader-note", "Turned off by --chaos=false.")
	page.Type("#customer", "<b>")
	page.Click("#place")
	page.Await(`[...document.querySelectorAll("#orders .customer")].some((e) => e.textContent.includes("<b>"))`)
	page.AwaitText("#books .confirmations.good", "2")

	db := openSQLite(t, dir)
	execute(t, db, "ALTER TABLE stock RENAME TO away")
	page.AwaitText("#problem strong", "The books cannot be read, and are shown as they were.")
	page.AwaitText("#verdict .lost strong", "?")
	execute(t, db, "ALTER TABLE away RENAME TO stock")
	page.AwaitText("#status", "Open")

	// Spoiled tables bring the names into the page's banner and the report.
	execute(t, db, "INSERT INTO orders SELECT * FROM orders WHERE total_cents = 100", "UPDATE stock SET sold = 7", "DELETE FROM customers")
	differences := []string{fmt.Sprintf("order %q was applied 2 times", hostile), fmt.Sprintf("sku %q stands at 7, not 1", hostile), fmt.Sprintf("customer %q is missing", hostile)}
	for _, difference := range differences {
		page.AwaitText("#problem p", difference)
	}
	page.AwaitText("#verdict .bad .doubled strong", "1")
	page.AwaitText("#books .units.bad", "14")
	page.Screenshot("shop-wrong")
	if made := page.Texts("main img, #orders b"); len(made) > 0 {
		t.Error("a name became an element")
	}

	status, report, log := shop.Stop(os.Interrupt)
	if status != 1 || strings.ContainsAny(report+log, "\x1b\u202e") || !strings.Contains(log, fmt.Sprintf("line 2: id %q was used", hostile)) {
		t.Errorf("exit status %d\n%q\n%q", status, log, report)
	}
	for _, difference := range differences {
		if !strings.Contains(report, difference) {
			t.Errorf("no %s in:\n%s", difference, report)
		}
	}
}

func TestAnotherSiteCannotPressTheButtons(t *testing.T) {
	t.Parallel()
	shop := serve(t, "")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%s/faults/kill-leader"><button>Win a prize</button></form>`, shop.URL)
	}))
	t.Cleanup(other.Close)
	page := browsertest.Open(t, other.URL, "CORS policy", "frame-ancestors")
	outcomes := browsertest.Eval[[]string](page, fmt.Sprintf(`Promise.all([
		fetch("%[1]s/faults/crash-consumer", {method: "POST", mode: "no-cors"}),
		fetch("%[1]s/faults/drop-ack", {method: "POST"}),
		fetch("%[1]s/orders", {method: "POST", headers: {"Idempotency-Key": "k"}, body: %[2]q}),
		fetch("%[1]s/state.json"),
	].map((asked) => asked.then(() => "answered", () => "refused")))`, shop.URL, orderOf("theirs")))
	if strings.Join(outcomes, " ") != "refused refused refused refused" {
		t.Errorf("the other site's requests were %v", outcomes)
	}
	// The shop's page has a frame of its own, which any site may count.
	if frames := browsertest.Eval[int](page, fmt.Sprintf(`new Promise((resolve) => {
		const frame = Object.assign(document.createElement("iframe"), {src: %q, onload: () => resolve(frame.contentWindow.length)});
		document.body.append(frame);
	})`, shop.URL)); frames != 0 {
		t.Error("the other site has framed the shop")
	}
	page.Follow("button")
	page.Await(`document.body?.textContent.includes("the shop takes no request from another site's page")`)

	page.Visit(shop.URL)
	page.AwaitText("#verdict p", "No orders yet.")
	if pressed := page.Texts("button.fault:not([aria-disabled=false])"); len(pressed) > 0 {
		t.Errorf("pressed: %v", pressed)
	}
	if status, report, _ := shop.Stop(os.Interrupt); status != 0 || shoptest.Reported(t, report, "leaders killed") != 0 || !strings.Contains(report, "No order was placed.") {
		t.Errorf("exit status %d\n%s", status, report)
	}
}
