import com.alibaba.fastjson.JSONObject;
import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Consumers that accept every message, and report deliveries and their share of the queues as events. */
final class Consumers {
    static Driver.Client push(long id, JSONObject config) throws Exception {
        var consumer = new DefaultMQPushConsumer(config.getString("group"), Convert.signer(config), reportShares(id, config));
        Convert.connect(consumer, config);
        if (config.getBooleanValue("fromFirst")) {
            consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        }
        consumer.subscribe(config.getString("topic"), config.getString("tags"));
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            deliver(id, messages);
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        return closedBy(consumer::shutdown);
    }

    static Driver.Client lite(long id, JSONObject config) throws Exception {
        var consumer = new DefaultLitePullConsumer(config.getString("group"), Convert.signer(config));
        Convert.connect(consumer, config);
        consumer.setAllocateMessageQueueStrategy(reportShares(id, config));
        if (config.getBooleanValue("fromFirst")) {
            consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        }
        consumer.subscribe(config.getString("topic"), config.getString("tags"));
        consumer.start();
        var poller = new Poller(id, consumer);
        poller.start();
        return closedBy(poller::finish);
    }

    private static final class Poller extends Thread {
        private final long id;
        private final DefaultLitePullConsumer consumer;
        private volatile boolean finished;

        Poller(long id, DefaultLitePullConsumer consumer) {
            this.id = id;
            this.consumer = consumer;
        }

        @Override
        public void run() {
            while (!finished) {
                List<MessageExt> messages = consumer.poll(200);
                if (!messages.isEmpty()) {
                    deliver(id, messages);
                }
            }
        }

        void finish() throws InterruptedException {
            finished = true;
            join();
            consumer.shutdown();
        }
    }

    private interface Shutdown {
        void run() throws Exception;
    }

    private static Driver.Client closedBy(Shutdown shutdown) {
        return (op, request, reply) -> {
            if (!op.equals("close")) {
                throw Driver.unknown(op);
            }
            shutdown.run();
        };
    }

    /** The library's default strategy, which also reports each share of the subscribed topic. */
    static AllocateMessageQueueAveragely reportShares(long id, JSONObject config) {
        return new AllocateMessageQueueAveragely() {
            @Override
            public List<MessageQueue> allocate(String group, String self, List<MessageQueue> queues, List<String> members) {
                List<MessageQueue> share = super.allocate(group, self, queues, members);
                if (queues.get(0).getTopic().equals(config.getString("topic"))) {
                    Driver.emit(event(id, "assigned").fluentPut("queues", Convert.fromQueues(share)));
                }
                return share;
            }
        };
    }

    private static void deliver(long id, List<MessageExt> messages) {
        Driver.emit(event(id, "delivered").fluentPut("deliveries", Convert.fromMessages(messages)));
    }

    private static JSONObject event(long id, String kind) {
        return new JSONObject().fluentPut("id", id).fluentPut("event", kind);
    }
}
