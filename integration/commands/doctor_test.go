package commands_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/dedup/redisdedup"
	"github.com/onceward/onceward/dedup/sqldedup"
	"github.com/onceward/onceward/integration/internal/must"
	"github.com/onceward/onceward/integration/mysqltest"
	"github.com/onceward/onceward/integration/redistest"
)

func TestDoctorOnMySQL(t *testing.T) {
	t.Parallel()
	config := mysqltest.Private(t).Config(t)
	db, flags := mysqltest.Open(t, config), []string{"--mysql", config.FormatDSN()}
	execute := func(statement string) {
		_, err := db.ExecContext(t.Context(), statement)
		must.Succeed(t, err)
	}
	examine(t, "MySQL", flags, []string{"warning store"}, "none of Onceward's tables")
	_, err := sqldedup.MySQL(t.Context(), db, sqldedup.Config{Name: "billing"})
	must.Succeed(t, err)
	examine(t, "MySQL", flags, nil)
	examine(t, "MySQL", append(flags, "--store", "biling"), []string{"failure store"}, "biling")

	execute("CREATE TABLE notes (n INT) ENGINE = MyISAM")
	execute("DROP TABLE onceward_calls")
	examine(t, "MySQL", flags, []string{"warning settings", "failure store"}, "table=notes", "ENGINE = InnoDB", "onceward_calls")
	execute("SET GLOBAL innodb_flush_log_at_trx_commit = 2, sync_binlog = 0")
	examine(t, "MySQL", flags, []string{"failure settings", "failure settings"},
		"innodb_flush_log_at_trx_commit is 2: set it to 1", "sync_binlog is 0: set it to 1")
}

func urlOf(options *redis.Options) []string {
	return []string{"--redis", "redis://:" + options.Password + "@" + options.Addr}
}

func TestDoctorOnRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Private(t)
	client, flags := redistest.Open(t, server.Options()), urlOf(server.Options())
	set := func(name, value string) { must.Succeed(t, client.ConfigSet(t.Context(), name, value).Err()) }
	examine(t, "Redis", flags, nil)
	examine(t, "Redis", append(flags, "--store", "mailer"), []string{"failure store"}, "no store named")
	if keys, err := client.DBSize(t.Context()).Result(); keys != 0 || err != nil {
		t.Errorf("doctor has left %d keys: %v", keys, err)
	}
	_, err := redisdedup.New(t.Context(), client, redisdedup.Config{Name: "mailer"})
	must.Succeed(t, err)
	flags = append(flags, "--store", "mailer")
	examine(t, "Redis", flags, nil)

	server.Replica(t, server.Options().Addr)
	examine(t, "Redis", flags, []string{"warning replicas"}, "min-replicas-to-write to 1")
	set("min-replicas-to-write", "2")
	examine(t, "Redis", flags, []string{"failure in-sync"}, "takes no writes")
	set("min-replicas-to-write", "1")
	set("appendfsync", "everysec")
	examine(t, "Redis", flags, []string{"warning settings"}, "appendfsync is everysec", ": set it to always\n")
	set("appendonly", "no")
	examine(t, "Redis", append(flags, "--assume-durable"), nil)
	set("maxmemory-policy", "allkeys-lru")
	examine(t, "Redis", flags, []string{"failure settings", "failure settings"},
		"maxmemory-policy is allkeys-lru: set it to noeviction", "appendonly is no: set it to yes")
}

func TestDoctorChecksEveryMasterOfARedisCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.NewCluster(t)
	guard, err := redisdedup.New(t.Context(), cluster.Client(t), redisdedup.Config{Name: "mailer"})
	must.Succeed(t, err)
	_, home := cluster.Home(t, "{mailer}")
	flags := append(urlOf(cluster.Masters[(home+1)%3].Options()), "--store", "mailer")
	examine(t, "Redis", flags, nil)
	third := cluster.Masters[(home+2)%3]
	discardAPartlyAppliedMessage(t, guard, "--redis", flags[1]+"?addr="+third.Addr(), "--store", "mailer")
	must.Succeed(t, third.Client.ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
	examine(t, "Redis", flags, []string{"failure in-sync"}, third.Addr())
	must.Succeed(t, third.Client.ConfigSet(t.Context(), "maxmemory-policy", "volatile-lru").Err())
	examine(t, "Redis", flags, []string{"failure settings"}, "volatile-lru", third.Addr())
}
