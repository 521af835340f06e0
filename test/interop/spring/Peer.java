import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.OutputStream;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.StringJoiner;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Deserializer;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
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
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.retrytopic.RetryTopicHeaders;
import org.springframework.kafka.support.KafkaHeaders;
import org.springframework.kafka.support.serializer.ErrorHandlingDeserializer;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;
import org.springframework.util.backoff.FixedBackOff;

/**
 * A Spring Kafka application for the tests in the directory above. The system property "brokers"
 * is its cluster, and "run" starts the name of each topic and group. It starts the containers
 * that its arguments name, prints "ready", and ends when its input does.
 */
public class Peer {
    static final String BROKERS = System.getProperty("brokers");
    static final String RUN = System.getProperty("run");

    public static void main(String[] containers) throws IOException {
        try (var context = new AnnotationConfigApplicationContext(Setup.class, Listeners.class)) {
            var registry = context.getBean(KafkaListenerEndpointRegistry.class);
            for (String id : containers) {
                registry.getListenerContainer(RUN + "-" + id).start();
            }
            System.out.println("ready");
            System.in.transferTo(OutputStream.nullOutputStream());
        }
    }

    public static class Listeners {
        @Autowired KafkaTemplate<byte[], byte[]> template;

        @KafkaListener(id = "${run}-plain", topics = "${run}-plain", containerFactory = "deadLettering")
        public void plain(ConsumerRecord<byte[], byte[]> record) throws IOException {
            throw new IOException("boom");
        }

        // The three chains wait 1 s, 2 s and 2 s, so their last two tiers share a topic.

        @RetryableTopic(attempts = "4", backOff = @BackOff(delay = 1000, multiplier = 2, maxDelay = 2000), numPartitions = "2")
        @KafkaListener(id = "${run}-chain", topics = "${run}-chain")
        public void chain(ConsumerRecord<byte[], byte[]> record) throws IOException {
            throw new IOException("down");
        }

        @RetryableTopic(attempts = "4", backOff = @BackOff(delay = 1000, multiplier = 2, maxDelay = 2000), numPartitions = "2")
        @KafkaListener(id = "${run}-to-eddy", topics = "${run}-to-eddy")
        public void toEddy(ConsumerRecord<byte[], byte[]> record) throws IOException {
            throw new IOException("down");
        }

        @RetryableTopic(attempts = "4", backOff = @BackOff(delay = 1000, multiplier = 2, maxDelay = 2000), numPartitions = "2")
        @KafkaListener(id = "${run}-from-eddy", topics = "${run}-from-eddy")
        public void fromEddy(
                ConsumerRecord<byte[], byte[]> record,
                @Header(RetryTopicHeaders.DEFAULT_HEADER_ATTEMPTS) int attempts,
                @Header(RetryTopicHeaders.DEFAULT_HEADER_BACKOFF_TIMESTAMP) byte[] due,
                @Header(KafkaHeaders.ORIGINAL_OFFSET) byte[] offset)
                throws IOException {
            report("calls", record.topic(), attempts, ByteBuffer.wrap(offset).getLong(), new BigInteger(due), System.currentTimeMillis());
            throw new IOException("down");
        }

        // These two never start. They are here for the topics that Spring makes for them.

        @RetryableTopic(attempts = "3", backOff = @BackOff(delay = 1000))
        @KafkaListener(id = "${run}-fixed", topics = "${run}-fixed")
        public void fixed(ConsumerRecord<byte[], byte[]> record) {}

        @RetryableTopic(attempts = "2", backOff = @BackOff(delay = 1000, multiplier = 2))
        @KafkaListener(id = "${run}-once", topics = "${run}-once")
        public void once(ConsumerRecord<byte[], byte[]> record) {}

        @KafkaListener(id = "${run}-reader", topics = "${run}-reader")
        public void reader(
                ConsumerRecord<byte[], byte[]> record,
                @Header(KafkaHeaders.DLT_ORIGINAL_TOPIC) String topic,
                @Header(KafkaHeaders.DLT_ORIGINAL_PARTITION) int partition,
                @Header(KafkaHeaders.DLT_ORIGINAL_OFFSET) long offset,
                @Header(KafkaHeaders.DLT_ORIGINAL_TIMESTAMP) long timestamp,
                @Header(KafkaHeaders.DLT_ORIGINAL_TIMESTAMP_TYPE) String timestampType,
                @Header(KafkaHeaders.DLT_ORIGINAL_CONSUMER_GROUP) String group,
                @Header(KafkaHeaders.DLT_EXCEPTION_CAUSE_FQCN) String cause,
                @Header(name = KafkaHeaders.DLT_EXCEPTION_MESSAGE, required = false) String message,
                @Header(name = KafkaHeaders.DLT_KEY_EXCEPTION_FQCN, required = false) String keyClass) {
            report("read", topic, partition, offset, timestamp, timestampType, group, cause, message != null ? message : "key: " + keyClass);
        }

        void report(String topic, Object... facts) {
            var line = new StringJoiner(" ");
            for (Object fact : facts) {
                line.add(String.valueOf(fact));
            }
            template.send(RUN + "-" + topic, line.toString().getBytes(UTF_8));
        }
    }

    @EnableKafka
    @Configuration(proxyBeanMethods = false)
    public static class Setup {
        @Bean
        KafkaAdmin admin() {
            return new KafkaAdmin(Map.of("bootstrap.servers", BROKERS));
        }

        @Bean
        KafkaTemplate<byte[], byte[]> kafkaTemplate() {
            return new KafkaTemplate<>(new DefaultKafkaProducerFactory<>(
                    Map.of("bootstrap.servers", BROKERS), new ByteArraySerializer(), new ByteArraySerializer()));
        }

        @Bean
        ThreadPoolTaskScheduler scheduler() {
            return new ThreadPoolTaskScheduler();
        }

        @Bean
        ConcurrentKafkaListenerContainerFactory<byte[], byte[]> kafkaListenerContainerFactory() {
            var factory = new ConcurrentKafkaListenerContainerFactory<byte[], byte[]>();
            factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(
                    Map.of("bootstrap.servers", BROKERS, "auto.offset.reset", "earliest"), Setup::picky, Setup::picky));
            factory.setAutoStartup(false);
            factory.getContainerProperties().setPollTimeout(200);
            return factory;
        }

        @Bean
        ConcurrentKafkaListenerContainerFactory<byte[], byte[]> deadLettering(KafkaTemplate<byte[], byte[]> template) {
            var factory = kafkaListenerContainerFactory();
            factory.getContainerProperties().setDeliveryAttemptHeader(true);
            factory.setCommonErrorHandler(new DefaultErrorHandler(new DeadLetterPublishingRecoverer(template), new FixedBackOff(0, 2)));
            return factory;
        }

        /** Refuses what starts with the byte ff. */
        static Deserializer<byte[]> picky() {
            return new ErrorHandlingDeserializer<>((topic, data) -> {
                if (data != null && data.length > 0 && data[0] == (byte) 0xff) {
                    throw new IllegalArgumentException("not text");
                }
                return data;
            });
        }
    }
}
