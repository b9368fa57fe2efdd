import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * {@code Pipeline BROKERS KEY:VALUE...} sends orders, copies them to "bills" in transactions, and prints what it then
 * reads there as "read KEY:VALUE". Where a fault would hurt most it prints "fault NAME", and waits for a line of input.
 */
public final class Pipeline {
    private static final BufferedReader INPUT =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));
    private static final Duration POLL = Duration.ofMillis(100);
    private static String brokers;

    public static void main(String[] args) throws Exception {
        brokers = args[0];
        List<String> orders = List.of(args).subList(1, args.length);
        send(orders);
        copy(orders.size());
        read();
    }

    private static void send(List<String> orders) throws Exception {
        try (KafkaProducer<String, String> producer = producer(Map.of())) {
            List<Future<RecordMetadata>> results = new ArrayList<>();
            for (String order : orders) {
                String[] parts = order.split(":");
                results.add(producer.send(new ProducerRecord<>("orders", parts[0], parts[1])));
                if (results.size() == orders.size() / 3) {
                    producer.flush();
                    fault("acknowledgement");
                } else if (results.size() == 2 * orders.size() / 3) {
                    producer.flush();
                    fault("orders");
                }
            }
            for (Future<RecordMetadata> result : results) {
                result.get();
            }
        }
    }

    private static void copy(int count) throws IOException {
        try (KafkaProducer<String, String> producer = producer(Map.of("transactional.id", "biller"));
                KafkaConsumer<String, String> consumer = consumer(Map.of(
                        "group.id", "billing", "enable.auto.commit", "false", "max.poll.records", "25"))) {
            producer.initTransactions();
            consumer.subscribe(List.of("orders"));
            for (int copied = 0, round = 0; copied < count; ) {
                ConsumerRecords<String, String> records = consumer.poll(POLL);
                if (records.isEmpty()) {
                    continue;
                }
                // Each transaction is first aborted, with offsets and all, and then done again.
                for (boolean commit : new boolean[] {false, true}) {
                    producer.beginTransaction();
                    for (ConsumerRecord<String, String> record : records) {
                        producer.send(new ProducerRecord<>("bills", record.key(), record.value()));
                    }
                    producer.flush();
                    producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
                    if (!commit) {
                        producer.abortTransaction();
                        continue;
                    }
                    switch (++round) {
                        case 2 -> fault("bills");
                        case 4 -> fault("transaction-coordinator");
                        case 6 -> fault("group-coordinator");
                        default -> { }
                    }
                    producer.commitTransaction();
                }
                copied += records.count();
            }
        }
    }

    private static void read() {
        try (KafkaConsumer<String, String> consumer = consumer(Map.of())) {
            List<TopicPartition> partitions = consumer.partitionsFor("bills").stream()
                    .map(p -> new TopicPartition(p.topic(), p.partition())).toList();
            consumer.assign(partitions);
            Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
                for (ConsumerRecord<String, String> record : consumer.poll(POLL)) {
                    System.out.println("read " + record.key() + ":" + record.value());
                }
            }
        }
    }

    private static void fault(String name) throws IOException {
        System.out.println("fault " + name);
        INPUT.readLine();
    }

    private static KafkaProducer<String, String> producer(Map<String, String> settings) {
        Map<String, Object> all = new HashMap<>(settings);
        all.put("bootstrap.servers", brokers);
        return new KafkaProducer<>(all, new StringSerializer(), new StringSerializer());
    }

    private static KafkaConsumer<String, String> consumer(Map<String, String> settings) {
        Map<String, Object> all = new HashMap<>(settings);
        all.putAll(Map.of(
                "bootstrap.servers", brokers, "isolation.level", "read_committed", "auto.offset.reset", "earliest"));
        return new KafkaConsumer<>(all, new StringDeserializer(), new StringDeserializer());
    }
}
