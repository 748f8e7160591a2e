import com.alibaba.fastjson.JSONObject;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.apache.rocketmq.spring.support.RocketMQHeaders;
import org.springframework.boot.Banner;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;

/** A Spring Boot application of its own, set up by properties, that sends through the starter's template. */
final class SpringApp implements Driver.Client {
    @EnableAutoConfiguration
    static class Application {}

    /** Spring Boot sets the JVM's logging up at each start, which two cannot do at once. */
    private static final Object STARTING = new Object();

    private final ConfigurableApplicationContext context;
    private final RocketMQTemplate template;
    private final boolean transactional;

    SpringApp(long id, JSONObject config, boolean consumes) {
        JSONObject app = config.getJSONObject("app");
        transactional = app.getBooleanValue("transactional");
        var properties = new HashMap<String, Object>(Map.of(
            "rocketmq.name-server", String.join(";", Convert.nameServers(config)),
            "rocketmq.producer.group", config.getString("group"),
            "driver.id", id,
            "driver.group", config.getString("group"),
            "driver.topic", config.getString("topic"),
            "driver.tags", config.getString("tags"),
            "driver.max-retries", app.getIntValue("maxRetries")));
        if (config.getIntValue("sendTimeoutMillis") > 0) {
            properties.put("rocketmq.producer.send-message-timeout", config.getIntValue("sendTimeoutMillis"));
        }
        if (!config.getString("accessKey").isEmpty()) {
            for (String side : List.of("producer", "consumer")) {
                properties.put("rocketmq." + side + ".access-key", config.getString("accessKey"));
                properties.put("rocketmq." + side + ".secret-key", config.getString("secretKey"));
            }
        }
        var builder = new SpringApplicationBuilder(Application.class).bannerMode(Banner.Mode.OFF).properties(properties);
        if (consumes) {
            builder.sources(app.getBooleanValue("orderly") ? Listeners.Orderly.class : Listeners.Concurrent.class);
        }
        if (transactional) {
            builder.sources(Listeners.Transactions.class);
        }
        synchronized (STARTING) {
            context = builder.run();
        }
        template = context.getBean(RocketMQTemplate.class);
    }

    @Override
    public void serve(String op, JSONObject request, JSONObject reply) throws Exception {
        switch (op) {
            case "send" -> send(request, reply);
            case "close" -> context.close();
            default -> throw Driver.unknown(op);
        }
    }

    private void send(JSONObject request, JSONObject reply) throws Exception {
        List<JSONObject> all = request.getJSONArray("messages").toJavaList(JSONObject.class);
        JSONObject first = all.get(0);
        // The template takes the tag with the topic, so all of a batch have the first one's.
        String destination = first.getString("topic") + (first.getString("tag").isEmpty() ? "" : ":" + first.getString("tag"));
        switch (request.getString("mode")) {
            case "oneway" -> template.sendOneWay(destination, toMessage(first));
            case "async" -> {
                var outcome = new CompletableFuture<SendResult>();
                template.asyncSend(destination, toMessage(first), Producer.completing(outcome));
                reply.put("receipt", Producer.receipt(outcome.get()));
            }
            case "batch" -> reply.put("receipt",
                Producer.receipt(template.syncSend(destination, all.stream().map(SpringApp::toMessage).toList())));
            default -> reply.put("receipt", Producer.receipt(sendSync(destination, toMessage(first), request.getJSONObject("queue"))));
        }
    }

    private SendResult sendSync(String destination, Message<?> message, JSONObject queue) {
        if (transactional) {
            return template.sendMessageInTransaction(destination, message, null);
        }
        if (!queue.getString("topic").isEmpty()) {
            // The template picks the queue by the key's hash, and that of one character is its code.
            return template.syncSendOrderly(destination, message, String.valueOf((char) queue.getIntValue("id")));
        }
        String level = message.getHeaders().get("DELAY", String.class);
        if (level != null) {
            return template.syncSend(destination, message, template.getProducer().getSendMsgTimeout(), Integer.parseInt(level));
        }
        return template.syncSend(destination, message);
    }

    private static Message<byte[]> toMessage(JSONObject m) {
        return MessageBuilder.withPayload(Base64.getDecoder().decode(m.getString("body")))
            .setHeader(RocketMQHeaders.KEYS, m.getString("keys"))
            .copyHeaders(m.getJSONObject("properties"))
            .build();
    }
}
