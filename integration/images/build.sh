#!/usr/bin/env bash
# Makes stand-ins for the official images out of the programs that services.sh
# runs, for a machine that can pull none. Prints the exports that select them.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
PATH=$PATH:/usr/sbin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# add copies files or folders to the same paths in the image.
add() { cp -RL --parents "$@" "$root"; }

add_libraries_of() {
	ldd "$@" | awk -v root="$root/" '$1 !~ /:$/ { for (i = 1; i <= NF; i++) if ($i ~ /^\// && index($i, root) != 1) print $i }' |
		sort -u | while read -r library; do add "$library"; done
}

add_program() {
	add "$1"
	add_libraries_of "$1"
}

fill_mysql() {
	basedir=$("$here/../services.sh" home mysql)
	add_program "$basedir/bin/mysqld"
	add "$basedir/share/mysql"
}

fill_mariadb() {
	add_program "$(command -v mariadbd)"
	add_program "$(command -v my_print_defaults)"
	add "$(command -v mariadb-install-db)" /usr/share/mysql
}

fill_redis() {
	local program
	program=$("$here/../services.sh" home redis)
	add_libraries_of "$program"
	cp -L "$program" "$root/bin/redis-server"
}

fill_kafka() {
	mkdir -p "$root"/{opt/kafka/config,etc/kafka,mnt}
	touch "$root"/etc/kafka/{server.properties,log4j2.yaml,tools-log4j2.yaml}
	cp -R "$("$here/../services.sh" home kafka)" "$root/opt/kafka/libs"
	jlink --add-modules java.se,jdk.unsupported,jdk.management --no-header-files --no-man-pages --output "$root/opt/java"
	add_libraries_of "$root"/opt/java/{bin/java,lib/server/libjvm.so,lib/libzip.so}
	# Kafka's compression libraries are older than the glibc that absorbed these.
	add $(ldconfig -p | awk '$1 ~ /^lib(pthread|dl|rt)\.so\.[0-9]/ { print $NF }')
}

for kind in mysql mariadb redis kafka; do
	root=$work/$kind basedir=
	mkdir -p "$root"/{bin,etc,tmp,data}
	chmod 1777 "$root/tmp"
	echo 'root:x:0:0::/:/bin/sh' >"$root/etc/passwd"
	cp "$(command -v busybox)" "$here/entrypoint.sh" "$root/bin"
	for tool in $(busybox --list); do
		[[ $tool == busybox ]] || ln -s busybox "$root/bin/$tool"
	done
	"fill_$kind" >&2
	tar -C "$root" -c . | docker import --change 'ENTRYPOINT ["/bin/entrypoint.sh"]' --change 'WORKDIR /data' \
		--change "ENV PATH=/bin:/usr/bin:/usr/sbin STAND_IN=$kind BASEDIR=$basedir" - "onceward-stand-in-$kind" >/dev/null
	echo "export ONCEWARD_${kind^^}_IMAGE=onceward-stand-in-$kind"
done
