package redisdedup

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

func infoOf(fields string) info {
	return info("# Server\r\n" + strings.Join(strings.Fields(fields), "\r\n") + "\r\n")
}

func TestJudgingAServer(t *testing.T) {
	const (
		spares = "redis_version:7.2.4 maxmemory_policy:noeviction "
		sound  = spares + "aof_enabled:1"
	)
	for name, c := range map[string]struct {
		report  report
		config  Config
		refusal []string
		caution string
		waits   bool
	}{
		"syncs always":            {report: report{info: infoOf(sound), fsync: "always"}},
		"syncs always, and tells": {report: report{info: infoOf(sound), fsync: "always", hasWaitAOF: true}, waits: true},
		"syncs each second":       {report: report{info: infoOf(sound), fsync: "everysec"}, caution: "can lose the markers of the last 2 s"},
		"syncs each second, and tells": {
			report: report{info: infoOf(sound), fsync: "everysec", hasWaitAOF: true}, config: Config{LeaseTime: everysecLease},
			waits: true, caution: "waits about 2 s",
		},
		"syncs too seldom for the lease": {
			report: report{info: infoOf(sound), fsync: "everysec", hasWaitAOF: true}, config: Config{LeaseTime: time.Second},
			refusal: []string{"Config.LeaseTime to 5s"},
		},
		"pauses its syncs": {
			report: report{info: infoOf(sound), fsync: "always", noFsyncOnRewrite: "yes"}, caution: "no-appendfsync-on-rewrite",
		},
		"never syncs":             {report: report{info: infoOf(sound), fsync: "no"}, refusal: []string{"appendfsync is no"}},
		"never syncs, as is fine": {report: report{info: infoOf(sound), fsync: "no"}, config: Config{NoSync: true}},
		"forbids CONFIG, and tells": {
			report: report{info: infoOf(sound), hasWaitAOF: true}, waits: true, caution: "appendfsync is not reported",
		},
		"has no file": {
			report: report{info: infoOf(spares + "aof_enabled:0")}, config: Config{NoSync: true}, refusal: []string{"appendonly is no"},
		},
		"has no file, but is vouched for": {
			report: report{info: infoOf(spares + "aof_enabled:0"), hasWaitAOF: true}, config: Config{AssumeDurable: true},
		},
		"says nothing":                     {refusal: []string{"maxmemory-policy is not reported", "appendonly"}},
		"says nothing, but is vouched for": {config: Config{AssumeDurable: true}},
		"evicts, though vouched for": {
			report: report{info: infoOf("maxmemory_policy:volatile-ttl")}, config: Config{AssumeDurable: true},
			refusal: []string{"maxmemory-policy is volatile-ttl"},
		},
		"is old": {report: report{info: infoOf("redis_version:6.2.14 " + sound)}, refusal: []string{"upgrade to 7.0"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := c.report.judge(c.config)
			if wantWords(t, err, c.refusal...); err != nil {
				if !errors.Is(err, ErrUnsafeServer) {
					t.Errorf("%v is not ErrUnsafeServer", err)
				}
				return
			}
			if s.reportsSync != c.waits || (s.caution.Fix == "") != (c.caution == "") || !strings.Contains(s.caution.Error(), c.caution) {
				t.Errorf("got %+v; want reportsSync %t and a caution with %q", s, c.waits, c.caution)
			}
		})
	}
}

func TestOnlyOnlineReplicasCount(t *testing.T) {
	replication := infoOf("connected_slaves:3 slave0:port=1,state=online,lag=0 slave1:port=2,state=send_bulk,lag=0 " +
		"slave2:port=3,state=online,lag=9 master_replid2:old master_replid:new")
	if online, history := replication.replicasOnline(), replication.history(); online != 2 || history != "new" {
		t.Errorf("got %d replicas and history %q; want 2 and new", online, history)
	}
}

func TestWriteIsConfirmedOnlyByTheDiskAndEveryReplica(t *testing.T) {
	disk := func(synced int64) *redis.Cmd { return redis.NewCmdResult([]any{synced, int64(0)}, nil) }
	replicas := func(reached int64) *redis.Cmd { return redis.NewCmdResult(reached, nil) }
	cut := redis.NewCmdResult(nil, errors.New("cut"))
	for name, c := range map[string]struct {
		receipt receipt
		online  int64
		want    []string
	}{
		"nothing to wait for":   {},
		"all have it":           {receipt{disk: disk(1), replicas: replicas(2)}, 2, nil},
		"the disk is late":      {receipt{disk: disk(0), replicas: replicas(2)}, 2, []string{"not synced"}},
		"a replica is late":     {receipt{disk: disk(1), replicas: replicas(1)}, 2, []string{"1 of 2 replicas"}},
		"a replica has joined":  {receipt{}, 1, []string{"0 of 1 replicas"}},
		"a replica has left":    {receipt{replicas: replicas(1)}, 1, nil},
		"no word from the disk": {receipt{disk: cut}, 0, []string{"WAITAOF", "cut"}},
		"no word of replicas":   {receipt{replicas: cut}, 0, []string{"WAIT", "cut"}},
	} {
		t.Run(name, func(t *testing.T) { wantWords(t, c.receipt.shortfall(c.online), c.want...) })
	}
}
