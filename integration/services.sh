#!/usr/bin/env bash
# Runs the servers that the integration tests need, on loopback only.
#
#   eval "$(integration/services.sh start)"   start MySQL, MariaDB, Redis and Kafka, and export the addresses
#   eval "$(integration/services.sh env)"     export the addresses of running servers
#   integration/services.sh stop              stop them and delete their data
#
#   integration/services.sh home mysql|redis|kafka
#       Print where that server's folder, program or jars are, installed if need be.
#
#   integration/services.sh serve mysql|mariadb|redis|sentinel|kafka FOLDER PORT [OPTION...]
#       Become one server, for a test that kills it. An empty FOLDER is set up
#       first; a used one keeps its data. FOLDER/dsn says how to connect.
#
# ONCEWARD_CACHE         folder for programs and data (default ~/.cache/onceward)
# ONCEWARD_MYSQL_HOME    a MySQL 8.4 installation (default mysql84 in that folder, installed if missing)
# ONCEWARD_REDIS_SERVER  the Redis server program (default the one on PATH)
# ONCEWARD_MYSQL_PORT, ONCEWARD_MARIADB_PORT, ONCEWARD_REDIS_PORT  (default 19081, 19082, 19083)
# ONCEWARD_KAFKA_PORT    the first of six ports: three for clients, three for controllers (default 19091)
# ONCEWARD_KAFKA_JAVA_OPTIONS  for each node's JVM (default: a small heap and a quick start)
set -euo pipefail

cache=${ONCEWARD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/onceward}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)
home=${ONCEWARD_MYSQL_HOME:-$cache/mysql84}
here=$(cd "$(dirname "$0")" && pwd)
patience=120 # seconds for a server to start or stop
PATH=$PATH:/usr/sbin
source "$here/kafkatest/node.sh"

fail() {
	echo "services.sh: $*" >&2
	exit 1
}

need() {
	command -v "$1" >/dev/null || fail "$1 is missing; on Debian: apt-get install --no-install-recommends $2"
}

# Debian's redis-tools holds the server under the name redis-check-rdb, and it
# goes by the name that it is called with. The package redis-server adds only a
# link to it, and a system service.
redis_program() {
	command -v "${ONCEWARD_REDIS_SERVER:-redis-server}" && return
	[[ -z ${ONCEWARD_REDIS_SERVER:-} ]] || fail "ONCEWARD_REDIS_SERVER names no program"
	need redis-check-rdb redis-tools
	command -v redis-check-rdb
}

require() {
	case $1 in
	mysql)
		[[ -x $home/bin/mysqld && -x $home/bin/mysql ]] && return
		command -v micromamba >/dev/null ||
			fail "no MySQL in $home: install micromamba, or set ONCEWARD_MYSQL_HOME"
		micromamba create -y -q -p "$home" -c conda-forge 'mysql-server=8.4' 'mysql-client=8.4' >&2
		;;
	mariadb)
		need mariadbd mariadb-server-core
		need mariadb mariadb-client-core
		;;
	redis | sentinel)
		need redis-cli redis-tools
		redis_program >/dev/null
		;;
	kafka) require_kafka ;;
	*) fail "no server is called '$1'" ;;
	esac
}

# The functions from here on work on the server that kind, state and port describe.

# Any local user can reach a loopback port, so every database gets a password.
# Redis servers that must reach each other are given the same, in FOLDER/password.
set_up() {
	chmod 700 "$state"
	[[ -f $state/password ]] || od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$state/password"
	local password dsn
	password=$(<"$state/password")
	if [[ $kind == redis || $kind == sentinel ]]; then
		printf '%s\n' "requirepass $password" "bind 127.0.0.1" "port $port" 'logfile log.err' >>"$state/redis.conf"
		[[ $kind == sentinel ]] ||
			printf '%s\n' "masterauth $password" 'appendonly yes' 'appendfsync always' 'save ""' >>"$state/redis.conf"
		dsn="redis://:$password@127.0.0.1:$port/0"
	else
		echo "ALTER USER root@localhost IDENTIFIED BY '$password';" >"$state/init.sql"
		printf '[client]\nuser=root\npassword=%s\nhost=127.0.0.1\nport=%s\n' "$password" "$port" >"$state/client.cnf"
		dsn="root:$password@tcp(127.0.0.1:$port)/"
		create_tables || fail "$kind could not initialise: $(last_words)"
	fi
	publish "$dsn"
}

publish() {
	echo "$1" >"$state/dsn.new"
	mv "$state/dsn.new" "$state/dsn"
}

create_tables() {
	local options=(--no-defaults --user="$(id -un)" --datadir="$state/data" --tmpdir="$state" --log-error="$state/log.err")
	if [[ $kind == mysql ]]; then
		"$home/bin/mysqld" "${options[@]}" --basedir="$home" --initialize-insecure >&2
	else
		# This makes further accounts for root, with no password.
		mariadb-install-db "${options[@]}" --skip-test-db \
			--auth-root-authentication-method=normal >>"$state/log.err" 2>&1 &&
			printf '%s\n' "DELETE FROM mysql.global_priv WHERE Host <> 'localhost';" 'FLUSH PRIVILEGES;' >>"$state/init.sql"
	fi
}

serve() {
	[[ $kind != kafka ]] || serve_kafka "$@"
	[[ -f $state/dsn ]] || set_up
	# The relative socket path is short wherever the folder is. A starting server empties
	# its tmpdir of temporary tables, so no two may share one.
	local sql=(--no-defaults --user="$(id -un)" --datadir="$state/data" --tmpdir="$state" --log-error="$state/log.err"
		--bind-address=127.0.0.1 --port="$port" --socket=mysql.sock --init-file="$state/init.sql" --max-connections=500)
	local redis=("$state/redis.conf" --dir "$state" --set-proc-title no)
	case $kind in
	mysql) exec "$home/bin/mysqld" "${sql[@]}" --basedir="$home" --mysqlx=OFF "$@" ;;
	mariadb) exec mariadbd "${sql[@]}" --character-set-server=utf8mb4 "$@" ;;
	redis) exec -a redis-server "$(redis_program)" "${redis[@]}" "$@" ;;
	sentinel) exec -a redis-server "$(redis_program)" "${redis[@]}" "$@" --sentinel ;;
	esac
}

last_words() { tail -n 5 "$state/log.err" 2>&1; }

# A process id may have been reused, so the process must also name our folder.
running() {
	[[ -f $state/pid ]] && [[ $(ps -ww -o args= -p "$(<"$state/pid")") == *"$state"[/\ ]* ]]
}

answers() {
	[[ -f $state/dsn ]] || return
	case $kind in
	mysql) "$home/bin/mysql" --defaults-file="$state/client.cnf" -e 'DO 1' ;;
	mariadb) mariadb --defaults-file="$state/client.cnf" -e 'DO 1' ;;
	redis) [[ $(REDISCLI_AUTH=$(<"$state/password") redis-cli -h 127.0.0.1 -p "$port" ping) == PONG ]] ;;
	kafka) kafka_answers ;;
	esac >/dev/null 2>&1
}

launch() {
	running && return
	require "$kind"
	rm -rf "$state"
	mkdir -m 700 "$state"
	# Job control gives the server its own process group, so that it outlives a signal to the caller's.
	set -m
	nohup "$BASH" "$0" serve "$kind" "$state" "$port" "$@" </dev/null >>"$state/log.err" 2>&1 &
	echo $! >"$state/pid"
	set +m
}

await() {
	local deadline=$((SECONDS + patience))
	until answers; do
		kill -0 "$(<"$state/pid")" 2>/dev/null || fail "$kind stopped: $(last_words)"
		((SECONDS < deadline)) || fail "$kind did not answer in $patience s; see $state/log.err"
		sleep 0.2
	done
}

print_env() {
	running || fail "$kind is not running; run: $0 start"
	local variable=ONCEWARD_$(tr a-z A-Z <<<"$kind")
	if [[ $kind == kafka ]]; then
		brokers=${brokers:+$brokers,}$(<"$state/dsn")
		(($1 < 3)) || echo "export $variable='$brokers'"
	else
		echo "export $variable='$(<"$state/dsn")'"
	fi
}

stop() {
	if running; then
		# The data is deleted anyway, and the last Kafka nodes would wait minutes for a quorum.
		kill -KILL "$(<"$state/pid")"
		local deadline=$((SECONDS + patience))
		while running; do
			((SECONDS < deadline)) || fail "$kind did not stop in $patience s; see $state/log.err"
			sleep 0.2
		done
	fi
	rm -rf "$state"
}

visit() {
	local action=$1 kind=$2 port=$3 state=$cache/$2-$3
	shift 3
	"$action" "$@"
}

# each runs a function on each of the shared servers, and gives it the server's options.
each() {
	visit "$1" mysql "${ONCEWARD_MYSQL_PORT:-19081}"
	visit "$1" mariadb "${ONCEWARD_MARIADB_PORT:-19082}"
	visit "$1" redis "${ONCEWARD_REDIS_PORT:-19083}"
	local first=${ONCEWARD_KAFKA_PORT:-19091} node brokers=
	for node in 1 2 3; do
		visit "$1" kafka $((first + node - 1)) "$node" "$((first + 3)),$((first + 4)),$((first + 5))"
	done
}

case ${1:-} in
start)
	each launch
	each await
	each print_env
	;;
env) each print_env ;;
stop) each stop ;;
home)
	require "${2:-}"
	case ${2:-} in
	mysql) echo "$home" ;;
	redis) redis_program ;;
	kafka) echo "$kafka_jars" ;;
	*) fail "usage: $0 home mysql|redis|kafka" ;;
	esac
	;;
serve)
	(($# >= 4)) || fail "usage: $0 serve mysql|mariadb|redis|sentinel|kafka FOLDER PORT [OPTION...]"
	kind=$2 port=$4
	require "$kind"
	mkdir -p "$3"
	state=$(cd "$3" && pwd)
	shift 4
	serve "$@"
	;;
*) fail "usage: $0 start|env|stop|home|serve" ;;
esac
