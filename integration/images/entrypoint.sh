#!/bin/sh
# Starts the server of a stand-in image. It takes those variables and arguments
# of the official image that the tests use.
set -eu

accounts() {
	echo "CREATE USER IF NOT EXISTS root@'%' IDENTIFIED BY '$1';" >/tmp/init.sql
	echo "GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;" >>/tmp/init.sql
}

sql="--no-defaults --user=root --datadir=/data --skip-name-resolve"
case $STAND_IN in
mysql)
	accounts "$MYSQL_ROOT_PASSWORD"
	[ -d /data/mysql ] || "$BASEDIR/bin/mysqld" $sql --basedir="$BASEDIR" --initialize-insecure
	exec "$BASEDIR/bin/mysqld" $sql --basedir="$BASEDIR" --socket=/tmp/mysql.sock --init-file=/tmp/init.sql --mysqlx=OFF "$@"
	;;
mariadb)
	accounts "$MARIADB_ROOT_PASSWORD"
	[ -d /data/mysql ] || mariadb-install-db $sql --force --skip-test-db
	exec mariadbd $sql --socket=/tmp/mysql.sock --init-file=/tmp/init.sql "$@"
	;;
redis) exec "$@" ;;
kafka)
	java="/opt/java/bin/java $KAFKA_HEAP_OPTS $KAFKA_OPTS -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
	java="$java -Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
	export CLASSPATH='/opt/kafka/libs/*'
	# The official image turns its variables into settings with this class too.
	[ -f "$KAFKA_LOG_DIRS/meta.properties" ] || $java kafka.docker.KafkaDockerWrapper setup \
		--default-configs-dir /etc/kafka --mounted-configs-dir /mnt --final-configs-dir /opt/kafka/config
	exec $java kafka.Kafka /opt/kafka/config/server.properties
	;;
esac
