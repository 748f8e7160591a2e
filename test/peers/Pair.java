import com.alibaba.fastjson.JSONObject;
import java.io.PrintStream;
import java.util.Random;
import java.util.Scanner;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;

/**
 * The official asynchronous producer and push consumer. Arguments: topic, queues, body size, sends in flight.
 * Each line of input has the milliseconds of a ramp and of a measurement, and gets a line of JSON.
 */
public final class Pair implements SendCallback {
    /** How far the producer may be ahead of the consumer, so that the rate is one that both can hold. */
    private static final int LEAD = 8192;

    private final DefaultMQProducer producer = new DefaultMQProducer("pair");
    private final Semaphore unanswered;
    private final Semaphore undelivered = new Semaphore(LEAD);
    private final Set<Integer> queuesSeen = ConcurrentHashMap.newKeySet();
    private final AtomicLong delivered = new AtomicLong();
    private final AtomicLong errors = new AtomicLong();
    private final AtomicReference<String> firstError = new AtomicReference<>();
    private final String topic;
    private final byte[] body;

    private Pair(String topic, int size, int inFlight) throws Exception {
        this.topic = topic;
        body = new byte[size];
        new Random().nextBytes(body);
        unanswered = new Semaphore(inFlight);
        producer.setRetryTimesWhenSendAsyncFailed(0);
        producer.start();
        var consumer = new DefaultMQPushConsumer("pair");
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.subscribe(topic, "*");
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            queuesSeen.add(context.getMessageQueue().getQueueId());
            delivered.addAndGet(messages.size());
            undelivered.release(messages.size());
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
    }

    public static void main(String[] args) throws Exception {
        PrintStream replies = System.out;
        System.setOut(System.err);
        var pair = new Pair(args[0], Integer.parseInt(args[2]), Integer.parseInt(args[3]));
        while (pair.queuesSeen.size() < Integer.parseInt(args[1])) {
            pair.sendFor(100);
        }
        for (var requests = new Scanner(System.in); requests.hasNextLong();) {
            replies.println(pair.measure(requests.nextLong(), requests.nextLong()));
        }
        System.exit(0);
    }

    private JSONObject measure(long rampMillis, long millis) throws Exception {
        errors.set(0);
        firstError.set(null);
        sendFor(rampMillis);
        long before = delivered.get();
        long began = System.nanoTime();
        sendFor(millis);
        var result = new JSONObject().fluentPut("messages", delivered.get() - before).fluentPut("seconds", (System.nanoTime() - began) / 1e9);
        // What is still on its way must not burden the next workload.
        if (undelivered.tryAcquire(LEAD, 10, TimeUnit.SECONDS)) {
            undelivered.release(LEAD);
        } else {
            fail("some messages were not delivered within 10 s");
        }
        return result.fluentPut("errors", errors.get()).fluentPut("firstError", firstError.get());
    }

    private void sendFor(long millis) throws Exception {
        long end = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(millis);
        for (long left; (left = end - System.nanoTime()) > 0 && undelivered.tryAcquire(left, TimeUnit.NANOSECONDS);) {
            unanswered.acquire();
            producer.send(new Message(topic, body), this);
        }
    }

    @Override
    public void onSuccess(SendResult result) {
        if (result.getSendStatus() != SendStatus.SEND_OK) {
            fail(result.getSendStatus().name());
            delivered.decrementAndGet(); // it was stored, and will arrive
        }
        unanswered.release();
    }

    @Override
    public void onException(Throwable e) {
        fail(e.toString());
        undelivered.release();
        unanswered.release();
    }

    private void fail(String cause) {
        errors.incrementAndGet();
        firstError.compareAndSet(null, cause);
    }
}
