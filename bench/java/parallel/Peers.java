import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelEoSStreamProcessor;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ThreadPoolExecutor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import reactor.core.publisher.Mono;
import reactor.kafka.receiver.KafkaReceiver;
import reactor.kafka.receiver.ReceiverOptions;

/** The Java libraries that handle a partition's records concurrently. */
public class Peers {
    /** As many unfinished records as eddy's default credit allows. */
    static final int BUFFER = 50_000;

    public static void main(String[] args) throws Exception {
        Turn.serve(Map.of("reactor", Peers::reactor, "parallel-consumer", Peers::parallelConsumer));
    }

    /** Waits on a timer, not a thread. Deferred commits lose nothing, but flatMap keeps no key order. */
    static AutoCloseable reactor(Turn turn) {
        var options = ReceiverOptions.<byte[], byte[]>create(turn.consumerProperties())
                .commitInterval(Duration.ofSeconds(1))
                .maxDeferredCommits(BUFFER)
                .subscription(List.of(turn.topic));
        var delay = Duration.ofMillis(turn.delayMs);
        var running = KafkaReceiver.create(options).receive()
                .flatMap(record -> {
                    turn.begin();
                    return Mono.delay(delay).doOnNext(tick -> {
                        record.receiverOffset().acknowledge();
                        turn.finish(record.value());
                    });
                }, turn.workers)
                .subscribe();
        return running::dispose;
    }

    static AutoCloseable parallelConsumer(Turn turn) {
        var consumer = new KafkaConsumer<>(turn.consumerProperties(), new StringDeserializer(), new ByteArrayDeserializer());
        var options = ParallelConsumerOptions.<String, byte[]>builder()
                .consumer(consumer)
                .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
                .maxConcurrency(turn.workers)
                .messageBufferSize(BUFFER)
                .commitInterval(Duration.ofSeconds(1))
                .build();
        var processor = new ParallelEoSStreamProcessor<String, byte[]>(options) {
            /** Starts the threads before the clock does. */
            @Override
            protected ThreadPoolExecutor setupWorkerPool(int size) {
                var pool = super.setupWorkerPool(size);
                pool.prestartAllCoreThreads();
                return pool;
            }
        };
        processor.subscribe(List.of(turn.topic));
        processor.poll(context -> turn.handle(context.value()));
        return processor::closeDrainFirst;
    }
}
