package console

import (
	"net/http"
	"testing"
)

func TestBeyondLoopbackOtherHostsAreRefusedIfItHasNames(t *testing.T) {
	named, open := refuseForeignHosts(http.NotFoundHandler(), false, []string{"shop.test:80"}), refuseForeignHosts(http.NotFoundHandler(), false, nil)
	for host, want := range map[string]int{
		"localhost:8080": 404, "[::1]:8080": 404, "192.0.2.7": 404, "SHOP.test": 404, "rebound.test": 403, "localhost.test": 403, "shop.test.example:80": 403,
	} {
		if with, without := ask(named, http.MethodGet, "http://"+host).Code, ask(open, http.MethodGet, "http://"+host).Code; with != want || without != 404 {
			t.Errorf("Host: %s gives %d, and without names %d", host, with, without)
		}
	}
}
