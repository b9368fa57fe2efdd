#!/usr/bin/env bash
# Runs a command, as root, beside a Docker engine of its own that has the stand-in images.
#
#   integration/images/run.sh go -C integration test ./kafkatest
#
# Both get a network namespace with only loopback, so Go modules and the servers'
# programs must have been fetched. On Debian it needs docker.io, busybox-static and iproute2.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
PATH=$PATH:/usr/sbin
patience=60 # seconds for the engine to start

fail() {
	echo "run.sh: $*" >&2
	exit 1
}

(($# > 0)) || fail "usage: $0 COMMAND..."
((EUID == 0)) || fail "only root can run an engine"
[[ $1 == --inside ]] || exec unshare --net --mount "$BASH" "$0" --inside "$@"
shift

ip link set lo up
# The engine's sockets stay apart from those of any other on this machine.
mount -t tmpfs tmpfs /run
unset ONCEWARD_MYSQL ONCEWARD_MARIADB ONCEWARD_REDIS ONCEWARD_KAFKA DOCKER_CONTEXT
# Ryuk, which tidies up after testcontainers, is itself an image to pull.
export DOCKER_HOST=unix:///run/docker.sock TESTCONTAINERS_RYUK_DISABLED=true

state=$(mktemp -d)
dockerd --host "$DOCKER_HOST" --data-root "$state/data" >"$state/log" 2>&1 &
engine=$!
trap 'kill "$engine" 2>/dev/null && wait "$engine"; rm -rf "$state"' EXIT
until docker version >/dev/null 2>&1; do
	kill -0 "$engine" 2>/dev/null && ((SECONDS < patience)) || fail "the engine did not start: $(tail "$state/log")"
	sleep 0.2
done

images=$("$here/build.sh")
eval "$images"
"$@"
