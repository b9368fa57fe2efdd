# The sample shop on Apache Kafka, MySQL and Redis. See docs/install.md.
# It is for one's own machine: the passwords are here to read, and the shop, Kafka and Redis have none.
name: onceward

x-kafka: &kafka
  image: apache/kafka:4.1.1
  healthcheck:
    test: [CMD, nc, -z, 127.0.0.1, "9092"]
    interval: 2s
    retries: 60

x-kafka-settings: &kafka-settings
  CLUSTER_ID: b25jZXdhcmQtY29tcG9zZQ
  KAFKA_HEAP_OPTS: -Xmx384m
  KAFKA_LOG_DIRS: /var/lib/kafka/data
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka-1:9094,2@kafka-2:9094,3@kafka-3:9094
  KAFKA_LISTENERS: HOST://:9092,INSIDE://:9093,CONTROLLER://:9094
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
  KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  # The promise needs these two; see docs/guarantees.md.
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_MIN_INSYNC_REPLICAS: 2
  # These keep the shop's deliberate crashes short.
  KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
  KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS: 500

services:
  shop:
    build: {context: ., target: shop}
    command:
      - --brokers=kafka-1:9093,kafka-2:9093,kafka-3:9093
      - --mysql=shop:shop@tcp(mysql:3306)/shop
      - --redis=redis://redis:6379
      - --serve=0.0.0.0:8080
    ports: ["127.0.0.1:8080:8080"]
    # On SIGTERM it finishes the accepted orders, and audits the books.
    stop_grace_period: 1m
    depends_on:
      kafka-1: {condition: service_healthy}
      kafka-2: {condition: service_healthy}
      kafka-3: {condition: service_healthy}
      mysql: {condition: service_healthy}
      redis: {condition: service_healthy}

  kafka-1:
    <<: *kafka
    environment:
      <<: *kafka-settings
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka-1:9093
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka-1:/var/lib/kafka/data"]

  kafka-2:
    <<: *kafka
    environment:
      <<: *kafka-settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9093,INSIDE://kafka-2:9093
    ports: ["127.0.0.1:9093:9092"]
    volumes: ["kafka-2:/var/lib/kafka/data"]

  kafka-3:
    <<: *kafka
    environment:
      <<: *kafka-settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9094,INSIDE://kafka-3:9093
    ports: ["127.0.0.1:9094:9092"]
    volumes: ["kafka-3:/var/lib/kafka/data"]

  mysql:
    image: mysql:8.4
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_DATABASE: shop
      MYSQL_USER: shop
      MYSQL_PASSWORD: shop
    healthcheck:
      # By TCP, because the image first runs a server without a port, to make the account.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --user=shop, --password=shop]
      interval: 2s
      retries: 60
    ports: ["127.0.0.1:3306:3306"]
    volumes: ["mysql:/var/lib/mysql"]

  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --protected-mode, "no"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 60
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]

volumes:
  kafka-1:
  kafka-2:
  kafka-3:
  mysql:
  redis:
