import com.alibaba.fastjson.JSONObject;
import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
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
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, _) -> {
            Driver.deliver(id, Convert.fromMessages(messages));
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        });
        consumer.start();
        return (op, request, reply) -> {
            if (!op.equals("close")) {
                throw Driver.unknown(op);
            }
            consumer.shutdown();
        };
    }

    /** The library's default strategy, which also reports each share of the subscribed topic. */
    static AllocateMessageQueueAveragely reportShares(long id, JSONObject config) {
        return new AllocateMessageQueueAveragely() {
            @Override
            public List<MessageQueue> allocate(String group, String self, List<MessageQueue> queues, List<String> members) {
                List<MessageQueue> share = super.allocate(group, self, queues, members);
                if (queues.getFirst().getTopic().equals(config.getString("topic"))) {
                    Driver.emit(Driver.event(id, "assigned").fluentPut("queues", Convert.fromQueues(share)));
                }
                return share;
            }
        };
    }
}
