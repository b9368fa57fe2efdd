import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HexFormat;
import java.util.List;
import java.util.Properties;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Apache Kafka's own clients, for Go tests: {@code Client produce|member TOPIC [SETTING=VALUE...]}.
 * Keys and values are written in hex after an "x", or as "null".
 */
public final class Client {
    public static void main(String[] args) throws Exception {
        Properties settings = new Properties();
        for (String setting : List.of(args).subList(2, args.length)) {
            String[] parts = setting.split("=", 2);
            settings.put(parts[0], parts[1]);
        }
        switch (args[0]) {
            case "produce" -> produce(args[1], settings);
            case "member" -> member(args[1], settings);
            default -> throw new IllegalArgumentException("no such role: " + args[0]);
        }
    }

    /** Sends each line "KEY VALUE" of the input, and prints "PARTITION OFFSET" for each in turn. */
    private static void produce(String topic, Properties settings)
            throws IOException, ExecutionException, InterruptedException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));
        List<Future<RecordMetadata>> results = new ArrayList<>();
        try (KafkaProducer<byte[], byte[]> producer =
                new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                String[] fields = line.split(" ");
                results.add(producer.send(new ProducerRecord<>(topic, decode(fields[0]), decode(fields[1]))));
            }
            for (Future<RecordMetadata> result : results) {
                System.out.println(result.get().partition() + " " + result.get().offset());
            }
        }
    }

    /**
     * Stays in its group until the input ends. It prints "record PARTITION OFFSET KEY VALUE" before it commits a
     * record, and "owns PARTITION..." whenever a rebalance gives or takes.
     */
    private static void member(String topic, Properties settings) {
        Thread waiter = new Thread(Client::awaitEndOfInput);
        waiter.setDaemon(true);
        waiter.start();
        try (KafkaConsumer<byte[], byte[]> consumer =
                new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(topic), new Announcer());
            while (waiter.isAlive()) {
                for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofMillis(50))) {
                    System.out.println("record " + record.partition() + " " + record.offset() + " "
                            + encode(record.key()) + " " + encode(record.value()));
                }
            }
        }
    }

    private static void awaitEndOfInput() {
        try {
            System.in.readAllBytes();
        } catch (IOException e) {
            System.err.println("read the input: " + e);
        }
    }

    private static final class Announcer implements ConsumerRebalanceListener {
        private final Set<Integer> owned = new TreeSet<>();

        @Override
        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            partitions.forEach((TopicPartition p) -> owned.add(p.partition()));
            announce();
        }

        @Override
        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            partitions.forEach((TopicPartition p) -> owned.remove(p.partition()));
            announce();
        }

        private void announce() {
            System.out.println("owns " + owned.stream().map(String::valueOf).collect(Collectors.joining(" ")));
        }
    }

    private static byte[] decode(String text) {
        return text.equals("null") ? null : HexFormat.of().parseHex(text.substring(1));
    }

    private static String encode(byte[] bytes) {
        return bytes == null ? "null" : "x" + HexFormat.of().formatHex(bytes);
    }
}
