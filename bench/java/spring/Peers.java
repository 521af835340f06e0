import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.env.MapPropertySource;
import org.springframework.kafka.annotation.BackOff;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaAdmin;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.retrytopic.DltStrategy;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;
import org.springframework.util.backoff.FixedBackOff;

/** Spring Kafka's listeners. */
public class Peers {
    public static void main(String[] args) throws Exception {
        Turn.serve(Map.of(
                "spring", turn -> start(turn, Blocking.class),
                "spring-retry-topics", turn -> start(turn, RetryTopics.class),
                "spring-transform", turn -> start(turn, Transform.class)));
    }

    static AutoCloseable start(Turn turn, Class<?> listener) throws InterruptedException {
        var context = new AnnotationConfigApplicationContext();
        context.getEnvironment().getPropertySources().addFirst(new MapPropertySource("turn",
                Map.of("topic", turn.topic, "group", turn.group, "partitions", turn.partitions)));
        context.registerBean(Turn.class, () -> turn);
        context.register(Setup.class, listener);
        context.refresh();
        // The harness waits for the main group, and does not know the retry topic's.
        for (var container : context.getBean(KafkaListenerEndpointRegistry.class).getListenerContainers()) {
            while (container.getAssignedPartitions().isEmpty()) {
                Thread.sleep(50);
            }
        }
        return context;
    }

    public static class Blocking {
        @Autowired Turn turn;

        @KafkaListener(topics = "${topic}", groupId = "${group}")
        public void handle(ConsumerRecord<byte[], byte[]> record) {
            turn.handle(record.value());
        }
    }

    public static class RetryTopics {
        @Autowired Turn turn;

        @RetryableTopic(attempts = "" + (Turn.FAILURES + 1), backOff = @BackOff(delay = Turn.BACKOFF_MS),
                numPartitions = "${partitions}", concurrency = "2", dltStrategy = DltStrategy.NO_DLT)
        @KafkaListener(topics = "${topic}", groupId = "${group}")
        public void handle(ConsumerRecord<byte[], byte[]> record) {
            turn.handle(record.value());
        }
    }

    public record Order(int id, String customer, int quantity, int price, String note) {}

    public record Invoice(int id, String customer, int total, String note) {}

    /** A batch listener, which waits once a poll for its sends, and only then lets the batch commit. */
    public static class Transform {
        @Autowired Turn turn;
        @Autowired KafkaTemplate<byte[], byte[]> template;

        @KafkaListener(topics = "${topic}", groupId = "${group}", batch = "true")
        public void handle(List<ConsumerRecord<byte[], byte[]>> records) {
            turn.begin();
            var sends = new ArrayList<CompletableFuture<?>>(records.size());
            for (var record : records) {
                var order = Turn.JSON.readValue(record.value(), Order.class);
                var invoice = new Invoice(order.id(), order.customer(), order.quantity() * order.price(), order.note());
                sends.add(template.send(turn.output, record.key(), Turn.JSON.writeValueAsBytes(invoice)));
            }
            for (var send : sends) {
                send.join();
                turn.count();
            }
        }
    }

    @EnableKafka
    @Configuration(proxyBeanMethods = false)
    public static class Setup {
        @Bean
        KafkaAdmin admin(Turn turn) {
            return new KafkaAdmin(Map.of("bootstrap.servers", turn.brokers));
        }

        @Bean
        DefaultKafkaProducerFactory<byte[], byte[]> producers(Turn turn) {
            return new DefaultKafkaProducerFactory<>(
                    Map.of("bootstrap.servers", turn.brokers, "batch.size", 256 << 10, "send.buffer.bytes", -1),
                    new ByteArraySerializer(), new ByteArraySerializer());
        }

        @Bean
        KafkaTemplate<byte[], byte[]> kafkaTemplate(DefaultKafkaProducerFactory<byte[], byte[]> producers) {
            var template = new KafkaTemplate<>(producers);
            template.setMicrometerEnabled(false);
            return template;
        }

        @Bean
        ThreadPoolTaskScheduler scheduler() {
            return new ThreadPoolTaskScheduler();
        }

        @Bean
        ConcurrentKafkaListenerContainerFactory<byte[], byte[]> kafkaListenerContainerFactory(Turn turn) {
            var errors = new DefaultErrorHandler(new FixedBackOff(Turn.BACKOFF_MS, Turn.FAILURES));
            errors.setSeekAfterError(false); // retries from memory, without fetching again
            var factory = new ConcurrentKafkaListenerContainerFactory<byte[], byte[]>();
            factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(turn.consumerProperties()));
            factory.setConcurrency(turn.consumers);
            factory.setCommonErrorHandler(errors);
            factory.getContainerProperties().setSyncCommits(false);
            factory.getContainerProperties().setMicrometerEnabled(false);
            factory.getContainerProperties().setPollTimeout(250); // bounds how late a retry topic resumes
            return factory;
        }
    }
}
