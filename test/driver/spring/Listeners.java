import com.alibaba.fastjson.JSONObject;
import java.util.Base64;
import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.annotation.ConsumeMode;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.apache.rocketmq.spring.core.RocketMQPushConsumerLifecycleListener;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.messaging.Message;

/** The annotated beans of a SpringApp. They do with a message what app.go describes. */
final class Listeners {
    abstract static class Consumer implements RocketMQListener<MessageExt>, RocketMQPushConsumerLifecycleListener {
        @Value("${driver.id}")
        private long id;
        @Value("${driver.max-retries}")
        private int maxRetries;

        @Override
        public void prepareStart(DefaultMQPushConsumer consumer) {
            if (maxRetries > 0) {
                consumer.setMaxReconsumeTimes(maxRetries);
            }
        }

        @Override
        public void onMessage(MessageExt message) {
            Driver.deliver(id, Convert.withRetries(List.of(message)));
            if (message.getReconsumeTimes() < Integer.parseInt(message.getProperties().getOrDefault("userFailures", "0"))) {
                throw new IllegalStateException("the message asks to fail");
            }
        }
    }

    @RocketMQMessageListener(consumerGroup = "${driver.group}", topic = "${driver.topic}", selectorExpression = "${driver.tags}")
    static class Concurrent extends Consumer {}

    @RocketMQMessageListener(consumerGroup = "${driver.group}", topic = "${driver.topic}", selectorExpression = "${driver.tags}",
        consumeMode = ConsumeMode.ORDERLY)
    static class Orderly extends Consumer {}

    @RocketMQTransactionListener
    static class Transactions implements RocketMQLocalTransactionListener {
        @Value("${driver.id}")
        private long id;

        @Override
        public RocketMQLocalTransactionState executeLocalTransaction(Message message, Object unused) {
            return decision(message.getHeaders().get("userDecision"));
        }

        @Override
        public RocketMQLocalTransactionState checkLocalTransaction(Message message) {
            Driver.deliver(id, List.of(new JSONObject().fluentPut("body", Base64.getEncoder().encodeToString((byte[]) message.getPayload()))));
            return decision(message.getHeaders().get("userCheckedDecision"));
        }

        private static RocketMQLocalTransactionState decision(Object name) {
            return switch (String.valueOf(name)) {
                case "commit" -> RocketMQLocalTransactionState.COMMIT;
                case "rollback" -> RocketMQLocalTransactionState.ROLLBACK;
                default -> RocketMQLocalTransactionState.UNKNOWN;
            };
        }
    }
}
