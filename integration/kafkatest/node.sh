# Installs and runs a Kafka node. services.sh reads this file, and sets the variables that it uses.

# The folder is named after the list of jars, so that a changed list is fetched anew.
kafka_jars=$cache/kafka-jars-$(cksum <"$here/kafkatest/pom.xml" | cut -d ' ' -f 1)
# These favour a quick start over top speed.
read -ra java_options <<<"${ONCEWARD_KAFKA_JAVA_OPTIONS:--Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1}"

require_kafka() {
	need java default-jdk-headless
	[[ -d $kafka_jars ]] && return
	need mvn maven
	local partial
	partial=$(mktemp -d "$kafka_jars.XXXXXX")
	mvn -B -q -f "$here/kafkatest/pom.xml" dependency:copy-dependencies -DoutputDirectory="$partial" >&2 ||
		fail "Maven could not fetch Kafka"
	chmod 755 "$partial"
	[[ -d $kafka_jars ]] || mv "$partial" "$kafka_jars"
	rm -rf "$partial"
}

# serve_kafka NODE CONTROLLER_PORT,CONTROLLER_PORT,CONTROLLER_PORT [SETTING=VALUE...]
serve_kafka() {
	[[ ${1:-} == [123] && ${2:-} =~ ^[0-9]+,[0-9]+,[0-9]+$ ]] ||
		fail "kafka takes its number from 1 to 3, the three controller ports as A,B,C, and any SETTING=VALUE"
	local node=$1 controllers
	IFS=, read -ra controllers <<<"$2"
	shift 2
	local java=(java "${java_options[@]}" -cp "$kafka_jars/*" -Djava.net.preferIPv4Stack=true
		-Dorg.slf4j.simpleLogger.defaultLogLevel=warn -Dorg.slf4j.simpleLogger.showDateTime=true)
	if [[ ! -f $state/dsn ]]; then
		chmod 700 "$state"
		printf '%s\n' "$(<"$here/kafkatest/server.properties")" "node.id=$node" "log.dirs=$state/data" \
			"listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:${controllers[node - 1]}" \
			"controller.quorum.voters=1@127.0.0.1:${controllers[0]},2@127.0.0.1:${controllers[1]},3@127.0.0.1:${controllers[2]}" \
			"$@" >"$state/server.properties"
		"${java[@]}" kafka.tools.StorageTool format --config "$state/server.properties" \
			--cluster-id "onceward-${controllers[0]}" >&2 || fail "kafka could not initialise: $(last_words)"
		publish "127.0.0.1:$port"
	fi
	exec "${java[@]}" kafka.Kafka "$state/server.properties"
}

# A node takes connections early, but answers only once it has joined its cluster.
# The request is ApiVersions in version 0.
kafka_answers() (
	exec 3<>"/dev/tcp/127.0.0.1/$port" &&
		printf '\0\0\0\x0a\0\x12\0\0\0\0\0\x01\0\0' >&3 &&
		read -r -t 1 -d '' -u 3
)
