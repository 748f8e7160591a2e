import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.List;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** The application that app.go describes: it uses the kinds of message beyond plain ones. */
@SuppressWarnings("deprecation")
final class App implements Driver.Client, TransactionListener {
    private static final int TIMEOUT = 30_000;

    private final long id;
    private final DefaultMQProducer producer;
    private DefaultMQPushConsumer consumer;

    App(long id, JSONObject config) throws Exception {
        this.id = id;
        JSONObject app = config.getJSONObject("app");
        String group = config.getString("group");
        String trace = app.getString("traceTopic");
        if (app.getBooleanValue("transactional")) {
            var transactional = new TransactionMQProducer(group, Convert.signer(config));
            transactional.setTransactionListener(this);
            producer = transactional;
        } else {
            producer = new DefaultMQProducer(group, Convert.signer(config), !trace.isEmpty(), trace);
        }
        configure(producer, config);
        producer.setSendMsgTimeout(TIMEOUT);
        producer.start();
        if (!config.getString("topic").isEmpty()) {
            consumer = new DefaultMQPushConsumer(group, Convert.signer(config), Consumers.reportShares(id, config), !trace.isEmpty(), trace);
            try {
                startConsumer(config, app);
            } catch (Exception e) {
                close();
                throw e;
            }
        }
    }

    private void configure(ClientConfig client, JSONObject config) throws ReflectiveOperationException {
        Convert.connect(client, config);
        client.setInstanceName(ProcessHandle.current().pid() + "#app" + id);
        String namespace = config.getJSONObject("app").getString("namespace");
        if (!namespace.isEmpty()) {
            client.setNamespace(namespace);
        }
    }

    private void startConsumer(JSONObject config, JSONObject app) throws Exception {
        configure(consumer, config);
        if (config.getBooleanValue("fromFirst")) {
            consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        }
        if (app.getBooleanValue("broadcast")) {
            // The enum's package differs between releases.
            consumer.setMessageModel(Enum.valueOf(consumer.getMessageModel().getDeclaringClass(), "BROADCASTING"));
        }
        if (app.getIntValue("maxRetries") > 0) {
            consumer.setMaxReconsumeTimes(app.getIntValue("maxRetries"));
        }
        if (app.getBooleanValue("pop")) {
            // By reflection, since 4.x lacks it.
            DefaultMQPushConsumer.class.getMethod("setClientRebalance", boolean.class).invoke(consumer, false);
        }
        String sql = app.getString("sql");
        consumer.subscribe(config.getString("topic"),
            sql.isEmpty() ? MessageSelector.byTag(config.getString("tags")) : MessageSelector.bySql(sql));
        if (app.getBooleanValue("orderly")) {
            consumer.registerMessageListener((MessageListenerOrderly) (messages, _) -> consume(messages.getFirst())
                ? ConsumeOrderlyStatus.SUCCESS : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT);
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, _) -> consume(messages.getFirst())
                ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER);
        }
        consumer.start();
    }

    private boolean consume(MessageExt message) {
        report(message);
        if (message.getProperty("REPLY_TO_CLIENT") != null) {
            String body = "re: " + new String(message.getBody(), StandardCharsets.UTF_8);
            try {
                producer.send(MessageUtil.createReplyMessage(message, body.getBytes(StandardCharsets.UTF_8)));
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }
        try {
            Thread.sleep(Long.parseLong(message.getProperties().getOrDefault("userPauseMillis", "0")));
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return false;
        }
        return message.getReconsumeTimes() >= Integer.parseInt(message.getProperties().getOrDefault("userFailures", "0"));
    }

    private void report(MessageExt message) {
        Driver.deliver(id, Convert.withRetries(List.of(message)));
    }

    @Override
    public LocalTransactionState executeLocalTransaction(Message message, Object unused) {
        return decision(message.getProperty("userDecision"));
    }

    @Override
    public LocalTransactionState checkLocalTransaction(MessageExt message) {
        report(message);
        return decision(message.getProperty("userCheckedDecision"));
    }

    private static LocalTransactionState decision(String name) {
        return switch (String.valueOf(name)) {
            case "commit" -> LocalTransactionState.COMMIT_MESSAGE;
            case "rollback" -> LocalTransactionState.ROLLBACK_MESSAGE;
            default -> LocalTransactionState.UNKNOW;
        };
    }

    @Override
    public void serve(String op, JSONObject request, JSONObject reply) throws Exception {
        if (op.equals("close")) {
            close();
            return;
        }
        JSONObject m = request.getJSONArray("messages").getJSONObject(0);
        String topic = m.getString("topic");
        MessageQueue queue = Convert.toQueue(request.getJSONObject("queue"));
        switch (op) {
            case "send" -> reply.put("receipt", Producer.receipt(send(Convert.toMessage(m), queue)));
            case "request" -> reply.put("deliveries", List.of(new JSONObject().fluentPut("body",
                Base64.getEncoder().encodeToString(Requests.request(producer, Convert.toMessage(m), queue).getBody()))));
            case "recall" -> {
                // By reflection, since 4.x lacks these methods.
                Object handle = SendResult.class.getMethod("getRecallHandle").invoke(producer.send(Convert.toMessage(m)));
                DefaultMQProducer.class.getMethod("recallMessage", String.class, String.class).invoke(producer, topic, handle);
            }
            case "byKey" -> reply.put("deliveries",
                Convert.withRetries(producer.queryMessage(topic, m.getString("keys"), 32, 0, Long.MAX_VALUE).getMessageList()));
            // viewMessage takes these too, but first reads them as an address to dial.
            case "byUniqueKey" -> reply.put("deliveries",
                Convert.withRetries(List.of(producer.getDefaultMQProducerImpl().queryMessageByUniqKey(topic, m.getString("keys")))));
            case "byOffsetId" -> reply.put("deliveries", Convert.withRetries(List.of(producer.viewMessage(topic, m.getString("keys")))));
            default -> throw Driver.unknown(op);
        }
    }

    private SendResult send(Message message, MessageQueue queue) throws Exception {
        if (producer instanceof TransactionMQProducer) {
            return producer.sendMessageInTransaction(message, null);
        }
        return queue.getTopic().isEmpty() ? producer.send(message) : producer.send(message, queue);
    }

    private void close() {
        if (consumer != null) {
            consumer.shutdown();
        }
        producer.shutdown();
    }
}
