import com.alibaba.fastjson.JSONObject;
import java.time.Duration;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.message.Message;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.SendReceipt;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;
import org.apache.rocketmq.client.java.misc.MetadataUtils;

/** The clients that grpc.go describes. */
final class GrpcClients {
    private static final ClientServiceProvider PROVIDER = ClientServiceProvider.loadService();
    private static final Duration AWAIT = Duration.ofSeconds(5);

    static String library() {
        return MetadataUtils.getVersion();
    }

    static Driver.Client producer(long id, JSONObject config) throws ClientException {
        var producer = PROVIDER.newProducerBuilder()
            .setClientConfiguration(configuration(config))
            .setTopics(config.getString("topic"))
            .setTransactionChecker(view -> {
                Driver.deliver(id, List.of(fromView(view)));
                return switch (view.getProperties().get("userCheckedDecision")) {
                    case "commit" -> TransactionResolution.COMMIT;
                    case "rollback" -> TransactionResolution.ROLLBACK;
                    case null, default -> TransactionResolution.UNKNOWN;
                };
            })
            .build();
        return (op, request, reply) -> {
            switch (op) {
                case "send" -> {
                    var receipt = send(producer, toMessage(request.getJSONArray("messages").getJSONObject(0)));
                    reply.put("receipt", new JSONObject()
                        .fluentPut("messageId", receipt.getMessageId().toString())
                        .fluentPut("recallHandle", receipt.getRecallHandle()));
                }
                case "recall" -> reply.put("receipt", Map.of("messageId",
                    producer.recallMessage(request.getString("topic"), request.getString("handle")).getMessageId().toString()));
                case "close" -> producer.close();
                default -> throw Driver.unknown(op);
            }
        };
    }

    private static SendReceipt send(Producer producer, Message message) throws ClientException {
        String decision = message.getProperties().get("userDecision");
        if (decision == null) {
            return producer.send(message);
        }
        var transaction = producer.beginTransaction();
        var receipt = producer.send(message, transaction);
        switch (decision) {
            case "commit" -> transaction.commit();
            case "rollback" -> transaction.rollback();
            default -> { }
        }
        return receipt;
    }

    static Driver.Client simple(JSONObject config) throws ClientException {
        var consumer = PROVIDER.newSimpleConsumerBuilder()
            .setClientConfiguration(configuration(config))
            .setConsumerGroup(config.getString("group"))
            .setSubscriptionExpressions(subscription(config))
            .setAwaitDuration(AWAIT)
            .build();
        var held = new ConcurrentHashMap<String, MessageView>();
        return (op, request, reply) -> {
            var invisible = Duration.ofMillis(request.getLongValue("millis"));
            switch (op) {
                case "receive" -> {
                    var views = consumer.receive(request.getIntValue("count"), invisible);
                    views.forEach(view -> held.put(view.getMessageId().toString(), view));
                    reply.put("deliveries", views.stream().map(GrpcClients::fromView).toList());
                }
                case "ack" -> consumer.ack(held.get(request.getString("handle")));
                case "changeInvisible" -> consumer.changeInvisibleDuration(held.get(request.getString("handle")), invisible);
                case "close" -> consumer.close();
                default -> throw Driver.unknown(op);
            }
        };
    }

    static Driver.Client push(long id, JSONObject config) throws ClientException {
        var seen = new ConcurrentHashMap<String, Integer>();
        var consumer = PROVIDER.newPushConsumerBuilder()
            .setClientConfiguration(configuration(config))
            .setConsumerGroup(config.getString("group"))
            .setSubscriptionExpressions(subscription(config))
            .setMessageListener(view -> {
                Driver.deliver(id, List.of(fromView(view)));
                int failures = Integer.parseInt(view.getProperties().getOrDefault("userFailures", "0"));
                return seen.merge(view.getMessageId().toString(), 1, Integer::sum) > failures
                    ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE;
            })
            .build();
        return (op, _, _) -> {
            if (!op.equals("close")) {
                throw Driver.unknown(op);
            }
            consumer.close();
        };
    }

    private static ClientConfiguration configuration(JSONObject config) {
        var builder = ClientConfiguration.newBuilder().setEndpoints(config.getString("endpoint"));
        long timeout = config.getLongValue("sendTimeoutMillis");
        if (timeout > 0) {
            builder.setRequestTimeout(Duration.ofMillis(timeout));
        }
        return builder.build();
    }

    private static Map<String, FilterExpression> subscription(JSONObject config) {
        String sql = config.getJSONObject("app").getString("sql");
        return Map.of(config.getString("topic"), sql.isEmpty()
            ? new FilterExpression(config.getString("tags"), FilterExpressionType.TAG)
            : new FilterExpression(sql, FilterExpressionType.SQL92));
    }

    private static Message toMessage(JSONObject m) {
        var builder = PROVIDER.newMessageBuilder().setTopic(m.getString("topic")).setBody(Base64.getDecoder().decode(m.getString("body")));
        if (!m.getString("tag").isEmpty()) {
            builder.setTag(m.getString("tag"));
        }
        if (!m.getString("keys").isEmpty()) {
            builder.setKeys(m.getString("keys").split(" "));
        }
        if (!m.getString("messageGroup").isEmpty()) {
            builder.setMessageGroup(m.getString("messageGroup"));
        }
        if (m.getLongValue("dueMillis") != 0) {
            builder.setDeliveryTimestamp(m.getLongValue("dueMillis"));
        }
        JSONObject properties = m.getJSONObject("properties");
        if (properties != null) {
            properties.forEach((name, value) -> builder.addProperty(name, (String) value));
        }
        return builder.build();
    }

    private static JSONObject fromView(MessageView view) {
        var body = new byte[view.getBody().remaining()];
        view.getBody().get(body);
        return new JSONObject()
            .fluentPut("topic", view.getTopic())
            .fluentPut("tag", view.getTag().orElse(""))
            .fluentPut("keys", String.join(" ", view.getKeys()))
            .fluentPut("properties", view.getProperties())
            .fluentPut("body", Base64.getEncoder().encodeToString(body))
            .fluentPut("messageGroup", view.getMessageGroup().orElse(""))
            .fluentPut("messageId", view.getMessageId().toString())
            .fluentPut("attempt", view.getDeliveryAttempt());
    }
}
