import com.alibaba.fastjson.JSONObject;
import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;

/** A lite pull consumer that polls without end, and reports as those of Consumers do. */
final class LiteConsumer implements Driver.Client {
    private final DefaultLitePullConsumer consumer;
    private final Thread poller;
    private volatile boolean finished;

    LiteConsumer(long id, JSONObject config) throws Exception {
        consumer = new DefaultLitePullConsumer(config.getString("group"), Convert.signer(config));
        Convert.connect(consumer, config);
        consumer.setAllocateMessageQueueStrategy(Consumers.reportShares(id, config));
        if (config.getBooleanValue("fromFirst")) {
            consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        }
        consumer.subscribe(config.getString("topic"), config.getString("tags"));
        consumer.start();
        poller = new Thread(() -> poll(id));
        poller.start();
    }

    private void poll(long id) {
        while (!finished) {
            List<MessageExt> messages = consumer.poll(200);
            if (!messages.isEmpty()) {
                Driver.deliver(id, Convert.fromMessages(messages));
            }
        }
    }

    @Override
    public void serve(String op, JSONObject request, JSONObject reply) throws Exception {
        if (!op.equals("close")) {
            throw Driver.unknown(op);
        }
        finished = true;
        poller.join();
        consumer.shutdown();
    }
}
