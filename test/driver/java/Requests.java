import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.RequestCallback;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** Request-reply. It is apart from App, since 4.4.0 lacks its classes. */
final class Requests {
    /** Uses the one overload that works in both releases: 5.x's blocking ones give up once the send succeeds. */
    static Message request(DefaultMQProducer producer, Message message, MessageQueue queue) throws Exception {
        var outcome = new CompletableFuture<Message>();
        producer.request(message, queue, new RequestCallback() {
            @Override
            public void onSuccess(Message answer) {
                if (answer != null) {
                    outcome.complete(answer);
                }
            }

            @Override
            public void onException(Throwable e) {
                outcome.completeExceptionally(e);
            }
        }, producer.getSendMsgTimeout());
        return outcome.get();
    }
}
