import com.alibaba.fastjson.JSONObject;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

final class Producer implements Driver.Client {
    private final DefaultMQProducer producer;

    Producer(JSONObject config) throws Exception {
        producer = new DefaultMQProducer(config.getString("group"), Convert.signer(config));
        Convert.connect(producer, config);
        int timeout = config.getIntValue("sendTimeoutMillis");
        if (timeout > 0) {
            producer.setSendMsgTimeout(timeout);
        }
        producer.start();
    }

    @Override
    public void serve(String op, JSONObject request, JSONObject reply) throws Exception {
        switch (op) {
            case "send" -> send(request, reply);
            case "close" -> producer.shutdown();
            default -> throw Driver.unknown(op);
        }
    }

    private void send(JSONObject request, JSONObject reply) throws Exception {
        List<Message> messages = request.getJSONArray("messages").stream()
            .map(m -> Convert.toMessage((JSONObject) m)).toList();
        Message first = messages.get(0);
        MessageQueue queue = Convert.toQueue(request.getJSONObject("queue"));
        switch (request.getString("mode")) {
            case "oneway" -> producer.sendOneway(first);
            case "async" -> reply.put("receipt", receipt(sendAsync(first)));
            case "batch" -> reply.put("receipt", receipt(producer.send(messages)));
            default -> reply.put("receipt",
                receipt(queue.getTopic().isEmpty() ? producer.send(first) : producer.send(first, queue)));
        }
    }

    private SendResult sendAsync(Message message) throws Exception {
        var outcome = new CompletableFuture<SendResult>();
        producer.send(message, completing(outcome));
        return outcome.get();
    }

    static SendCallback completing(CompletableFuture<SendResult> outcome) {
        return new SendCallback() {
            @Override
            public void onSuccess(SendResult result) {
                outcome.complete(result);
            }

            @Override
            public void onException(Throwable e) {
                outcome.completeExceptionally(e);
            }
        };
    }

    static JSONObject receipt(SendResult result) {
        if (result.getSendStatus() != SendStatus.SEND_OK) {
            throw new IllegalStateException("send status " + result.getSendStatus());
        }
        return new JSONObject()
            .fluentPut("queue", Convert.fromQueue(result.getMessageQueue()))
            .fluentPut("offset", result.getQueueOffset())
            .fluentPut("offsetId", result.getOffsetMsgId());
    }
}
