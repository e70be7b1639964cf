import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;
import org.msgpack.jackson.dataformat.MessagePackFactory;

/** The checkout and deliver join in Kafka Streams, exactly once. It reads the input twice: first to warm up. */
public class Join {
  static final ObjectMapper MSGPACK = new ObjectMapper(new MessagePackFactory());

  @JsonIgnoreProperties(ignoreUnknown = true)
  public record Event(String type, double time, String job, int rank, String client_id) {}

  public record Joined(String job, int rank, String client_id, long clientresp) {}

  static class Joiner extends ContextualProcessor<String, Event, String, Joined> {
    @Override
    public void process(Record<String, Event> record) {
      KeyValueStore<String, Event> waiting = context().getStateStore("waiting");
      Event event = record.value();
      String key = event.job() + "/" + event.rank();
      Event other = waiting.get(key);
      if (other == null) {
        waiting.put(key, event);
        return;
      }
      waiting.put(key, null);
      boolean delivers = event.type().equals("work.deliver");
      Event checkout = delivers ? other : event;
      Event deliver = delivers ? event : other;
      long seconds = (long) deliver.time() - (long) checkout.time();
      Joined joined = new Joined(event.job(), event.rank(), checkout.client_id(), seconds);
      context().forward(record.withKey(key).withValue(joined));
    }
  }

  static <T> Serde<T> serde(Class<T> type) {
    return Serdes.serdeFrom(
        (topic, value) -> {
          try {
            return value == null ? null : MSGPACK.writeValueAsBytes(value);
          } catch (IOException error) {
            throw new UncheckedIOException(error);
          }
        },
        (topic, data) -> {
          try {
            return data == null ? null : MSGPACK.readValue(data, type);
          } catch (IOException error) {
            throw new UncheckedIOException(error);
          }
        });
  }

  static KafkaStreams start(String[] args, String group, String output, Runnable onEvent) {
    StreamsBuilder builder = new StreamsBuilder();
    builder.addStateStore(
        Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("waiting"), Serdes.String(), serde(Event.class))
            .withCachingEnabled());
    builder.stream(args[1] + ".events", Consumed.with(Serdes.String(), serde(Event.class)))
        .peek((key, event) -> onEvent.run())
        .filter((key, event) -> event.type().equals("work.checkout") || event.type().equals("work.deliver"))
        .process(Joiner::new, "waiting")
        .to(args[1] + output, Produced.with(Serdes.String(), serde(Joined.class)));
    Properties properties = new Properties();
    properties.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, args[0]);
    properties.put(StreamsConfig.APPLICATION_ID_CONFIG, args[1] + group);
    properties.put(StreamsConfig.STATE_DIR_CONFIG, args[2]);
    properties.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    properties.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, 1000);
    KafkaStreams streams = new KafkaStreams(builder.build(), properties);
    streams.start();
    return streams;
  }

  /** Arguments: the broker, the cluster, a folder for state, and how many events to warm up on. */
  public static void main(String[] args) throws InterruptedException {
    CountDownLatch warm = new CountDownLatch(Integer.parseInt(args[3]));
    KafkaStreams warming = start(args, ".warm-up", ".task-perf", warm::countDown);
    warm.await();
    warming.close();
    AtomicBoolean started = new AtomicBoolean();
    start(args, ".workers", ".work-perf", () -> {
      if (!started.getAndSet(true)) {
        System.out.println("working");
      }
    });
  }
}
