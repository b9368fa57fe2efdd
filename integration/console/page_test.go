package console_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/broker/brokertest"
	"github.com/onceward/onceward/integration/browsertest"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/kafkatest"
)

func TestPageShowsNodesReplicasAndLagAndNamesAsText(t *testing.T) {
	t.Parallel()
	const hostile, shown = "<img src=x onerror=\"document.title=1\">\x1b[31m\u202e", `<img src=x onerror="document.title=1">\x1b[31m\u202e`
	kafkatest.Each(t, func(t *testing.T, c kafkatest.Cluster) {
		topic, group := c.Topic(t, 1), c.Name(t)
		send(t, c.Addrs(), topic, 10)
		join(t, c.Addrs(), topic, group+hostile, "client"+hostile, 3)
		url, _ := serve(t, c.Addrs())
		page := browsertest.Open(t, url)
		page.AwaitText("#summary strong", "3 of 3")
		page.AwaitText(".node .pill", "controller")
		page.Type("#group-filter", group)
		page.Type("#topic-filter", topic)
		page.AwaitText(".lag strong", "7")
		page.Click(".group button")

		send(t, c.Addrs(), topic, 5)
		page.AwaitText(".lag strong", "12")
		page.AwaitText(".axis span", "peak 12")
		page.AwaitText(".group .name", group+shown)
		page.AwaitText("td.client", "client"+shown)
		page.AwaitText(".partition .end", "at 15")
		page.AwaitText(".replica.leader span", fmt.Sprint("node ", c.Leader(t, topic, 0)))
		page.Await(`[...document.querySelectorAll(".replica .number")].map((e) => e.textContent).join() === "±0,±0,±0"`)
		if images := page.Texts("main img"); len(images) > 0 {
			t.Error("a name became an element")
		}
		if !browsertest.Eval[bool](page, `document.activeElement.matches(".group button")`) {
			t.Error("an update took the focus away")
		}
		if got := scrape(t, url, "onceward_group_partition_committed_offset", "group", group+shown); !slices.Equal(got, []float64{3}) {
			t.Errorf("Prometheus reads the committed offsets %v", got)
		}
		page.Screenshot("names")
	})
}

// alterState runs a JavaScript statement on each state that the page fetches from now on.
func alterState(page *browsertest.Page, statement string) {
	browsertest.Eval[bool](page, fmt.Sprintf(`(() => {
		const before = fetch;
		window.fetch = async (...args) => {
			const response = await before(...args), state = await response.json();
			%s;
			return Response.json(state, {headers: response.headers});
		};
		return true;
	})()`, statement))
}

func TestPageFollowsFaults(t *testing.T) {
	t.Parallel()
	cluster := brokertest.New(t)
	must.Succeed(t, cluster.CreateTopic(t.Context(), "orders", 1))
	send(t, cluster.Addrs(), "orders", 1000)
	url, stop := serve(t, cluster.Addrs())
	page := browsertest.Open(t, url)
	page.AwaitText(".topic .pill", "in sync")

	leader, err := cluster.Leader(t.Context(), "orders", 0)
	must.Succeed(t, err)
	follower := leader%3 + 1
	cluster.Kill(follower)
	send(t, cluster.Addrs(), "orders", 2)
	page.AwaitText(".node.down h3", fmt.Sprint("Node ", follower))
	page.AwaitText(".replica.warn .number", "unknown")

	cluster.SlowFollower(follower, time.Hour)
	must.Succeed(t, cluster.Restart(follower))
	page.AwaitText(".replica.warn .number", "−2")
	// Two records in a thousand are enough to leave the bar visibly short of the line.
	page.Await(`document.querySelector(".replica.warn line")?.x1.baseVal.value > document.querySelector(".replica.warn .log")?.width.baseVal.value + 5`)
	page.Screenshot("behind")

	for node := 1; node <= 3; node++ {
		cluster.Kill(node)
	}
	page.AwaitText("#problem strong", "The cluster cannot be reached.")
	page.AwaitText("main.stale .topic .name", "orders")
	page.Screenshot("unreachable")

	cluster.Heal()
	must.Succeed(t, cluster.Restart())
	page.AwaitText("main:not(.stale) .topic .pill", "in sync")

	// A real cluster passes through these states too quickly, or takes too long to reach them.
	alterState(page, `state.problems = ["<b>late</b>"]`)
	page.AwaitText("#problem .warn p", "<b>late</b>")
	alterState(page, `state.readAt -= 60000`)
	page.AwaitText("#status", "Waiting")
	stop()
	page.AwaitText("#status", "Disconnected")
}

func TestPageWithAThousandPartitionsInEachSchemeAndOnAPhone(t *testing.T) {
	t.Parallel()
	cluster := brokertest.New(t)
	must.Succeed(t, cluster.CreateTopic(t.Context(), "wide", 1000))
	url, _ := serve(t, cluster.Addrs())
	page := browsertest.Open(t, url)
	page.AwaitText(".topic .pill", "in sync")
	if cells, cards := len(page.Texts(".map i")), len(page.Texts(".partition")); cells != 1000 || cards != 16 {
		t.Errorf("it draws %d cells and %d cards", cells, cards)
	}
	page.Click(".topic .next")
	page.AwaitText(".partition strong", "#16")
	page.Click(".map i:last-child")
	page.AwaitText(".partition strong", "#999")

	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		page.Prefer(scheme)
		backgrounds[browsertest.Eval[string](page, "getComputedStyle(document.body).backgroundColor")] = true
		page.Screenshot("wide-" + scheme)
	}
	if len(backgrounds) != 2 {
		t.Errorf("both schemes have the background %v", backgrounds)
	}
	page.Resize(360, 700)
	if width := browsertest.Eval[int](page, "document.documentElement.scrollWidth"); width > 360 {
		t.Errorf("on a phone it is %d pixels wide", width)
	}
	page.Screenshot("phone")
	page.Click("#troubled")
	page.AwaitText("#topics p", "No topic matches.")
}
