#!/usr/bin/env bash
# Runs the servers that the integration tests need, on loopback only.
#
#   eval "$(integration/services.sh start)"   install if missing, start, export the addresses
#   eval "$(integration/services.sh env)"     export the addresses of running servers
#   integration/services.sh stop              stop them and delete their data
#
# ONCEWARD_CACHE       folder for programs and data (default ~/.cache/onceward)
# ONCEWARD_MYSQL_HOME  a MySQL 8.4 installation (default mysql84 in that folder)
# ONCEWARD_MYSQL_PORT  its port (default 33984)
set -euo pipefail

cache=${ONCEWARD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/onceward}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)
home=${ONCEWARD_MYSQL_HOME:-$cache/mysql84}
port=${ONCEWARD_MYSQL_PORT:-33984}
state=$cache/mysql-$port
patience=120 # seconds for the server to start or stop

fail() {
	echo "services.sh: $*" >&2
	exit 1
}

# A process id may have been reused, so the process must also name our data folder.
running() {
	[[ -f $state/pid ]] && [[ $(ps -ww -o args= -p "$(<"$state/pid")") == *"--datadir=$state/data"* ]]
}

answers() {
	"$home/bin/mysql" --defaults-file="$state/client.cnf" -e 'DO 1' >/dev/null 2>&1
}

install_mysql() {
	[[ -x $home/bin/mysqld && -x $home/bin/mysql ]] && return
	command -v micromamba >/dev/null ||
		fail "no MySQL in $home: install micromamba, or set ONCEWARD_MYSQL_HOME"
	micromamba create -y -q -p "$home" -c conda-forge 'mysql-server=8.4' 'mysql-client=8.4' >&2
}

launch_mysql() {
	rm -rf "$state"
	mkdir -m 700 "$state"
	# Any local user can reach a loopback port, so root gets a password.
	local password
	password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
	echo "ALTER USER root@localhost IDENTIFIED BY '$password';" >"$state/init.sql"
	printf '[client]\nuser=root\npassword=%s\nhost=127.0.0.1\nport=%s\n' "$password" "$port" >"$state/client.cnf"
	echo "root:$password@tcp(127.0.0.1:$port)/" >"$state/dsn"

	local server=("$home/bin/mysqld" --no-defaults --user="$(id -un)" --basedir="$home"
		--datadir="$state/data" --log-error="$state/log")
	"${server[@]}" --initialize-insecure >&2 || fail "MySQL could not initialise: $(tail -n 5 "$state/log")"
	# Job control gives the server its own process group, so that it outlives
	# a signal to the caller's. The relative socket path is short wherever the cache is.
	set -m
	nohup "${server[@]}" --bind-address=127.0.0.1 --port="$port" --socket=mysql.sock --mysqlx=OFF \
		--init-file="$state/init.sql" --max-connections=500 </dev/null >/dev/null 2>&1 &
	echo $! >"$state/pid"
	set +m
}

start() {
	install_mysql
	running || launch_mysql
	local deadline=$((SECONDS + patience))
	until answers; do
		kill -0 "$(<"$state/pid")" 2>/dev/null || fail "MySQL stopped: $(tail -n 5 "$state/log")"
		((SECONDS < deadline)) || fail "MySQL did not answer in $patience s; see $state/log"
		sleep 0.2
	done
	print_env
}

print_env() {
	running || fail "MySQL is not running; run: $0 start"
	echo "export ONCEWARD_MYSQL='$(<"$state/dsn")'"
}

stop() {
	if running; then
		kill "$(<"$state/pid")"
		local deadline=$((SECONDS + patience))
		while running; do
			((SECONDS < deadline)) || fail "MySQL did not stop in $patience s; see $state/log"
			sleep 0.2
		done
	fi
	rm -rf "$state"
}

case ${1:-} in
start) start ;;
env) print_env ;;
stop) stop ;;
*) fail "usage: $0 start|env|stop" ;;
esac
