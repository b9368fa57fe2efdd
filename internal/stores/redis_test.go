package stores

import (
	"errors"
	"testing"
)

func TestRedisURLShowsNoPartOfItsPassword(t *testing.T) {
	for text, want := range map[string]string{
		"redis://app:p%40ss%23@cache:6380/2":                          "cache:6380/2",
		"redis://:one@watch:26379/1?master_name=m&password=two%40":    "watch:26379/1",
		"rediss://:one@node-1:6379?addr=node-2:6379&addr=node-3:6379": "node-1:6379",
		"redis://:1234#5@cache":                                       "", "redis://app:p@ss#1@cache": "", "redis://:1234?db=1&client_name=@cache": "", "redis://watch?master_name=": "",
	} {
		client, where, err := redisClient(text)
		if where != want || errors.Is(err, errRedisURL) != (want == "") {
			t.Errorf("%s: got %q and %v; want %q", text, where, err, want)
		}
		if err == nil {
			_ = client.Close()
		}
	}
}
