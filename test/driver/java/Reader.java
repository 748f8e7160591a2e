import com.alibaba.fastjson.JSONObject;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.common.message.MessageQueue;

/** The low-level pull consumer: deprecated, and still widely used. */
@SuppressWarnings("deprecation")
final class Reader implements Driver.Client {
    private final DefaultMQPullConsumer consumer;
    private final String tags;

    Reader(JSONObject config) throws Exception {
        tags = config.getString("tags");
        consumer = new DefaultMQPullConsumer(config.getString("group"), Convert.signer(config));
        Convert.connect(consumer, config);
        consumer.start();
    }

    @Override
    public void serve(String op, JSONObject request, JSONObject reply) throws Exception {
        MessageQueue queue = Convert.toQueue(request.getJSONObject("queue"));
        long offset = request.getLongValue("offset");
        switch (op) {
            case "pull" -> pull(queue, offset, request.getIntValue("count"), reply);
            case "commit" -> {
                consumer.updateConsumeOffset(queue, offset);
                consumer.persist(queue);
            }
            case "committed" -> reply.put("offset", consumer.fetchConsumeOffset(queue, true));
            case "search" -> reply.put("offset", consumer.searchOffset(queue, request.getLongValue("millis")));
            case "bounds" -> reply.fluentPut("min", consumer.minOffset(queue)).put("max", consumer.maxOffset(queue));
            case "close" -> consumer.shutdown();
            default -> throw Driver.unknown(op);
        }
    }

    private void pull(MessageQueue queue, long offset, int count, JSONObject reply) throws Exception {
        PullResult result = consumer.pullBlockIfNotFound(queue, tags, offset, count);
        reply.put("status", result.getPullStatus().name());
        reply.put("offset", result.getNextBeginOffset());
        reply.put("min", result.getMinOffset());
        reply.put("max", result.getMaxOffset());
        if (result.getMsgFoundList() != null) {
            reply.put("deliveries", Convert.fromMessages(result.getMsgFoundList()));
        }
    }
}
