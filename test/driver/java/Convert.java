import com.alibaba.fastjson.JSONObject;
import java.util.Base64;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.common.MQVersion;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;

/** Converts between the library's types and the driver protocol's. */
final class Convert {
    static String library() {
        return MQVersion.getVersionDesc(MQVersion.CURRENT_VERSION) + " " + RemotingCommand.getSerializeTypeConfigInThisServer();
    }

    static List<String> nameServers(JSONObject config) {
        return config.getJSONArray("nameServers").toJavaList(String.class);
    }

    /** Returns null for a client without credentials. */
    static RPCHook signer(JSONObject config) {
        String accessKey = config.getString("accessKey");
        return accessKey.isEmpty() ? null : new AclClientRPCHook(new SessionCredentials(accessKey, config.getString("secretKey")));
    }

    static void connect(ClientConfig client, JSONObject config) throws ReflectiveOperationException {
        client.setNamesrvAddr(String.join(";", nameServers(config)));
        client.setUseTLS(config.getBooleanValue("tls"));
        // Later releases make the name unique themselves. In 4.4.0, all clients of a process would share one ID.
        String instance = config.getString("instance");
        client.setInstanceName(instance.isEmpty() ? ProcessHandle.current().pid() + "#" + System.nanoTime() : instance);
        if (!config.getString("namespaceV2").isEmpty()) {
            // By reflection, since 4.x lacks it.
            ClientConfig.class.getMethod("setNamespaceV2", String.class).invoke(client, config.getString("namespaceV2"));
        }
        if (config.getBooleanValue("vip")) {
            client.setVipChannelEnabled(true);
        }
    }

    static MessageQueue toQueue(JSONObject q) {
        return new MessageQueue(q.getString("topic"), q.getString("broker"), q.getIntValue("id"));
    }

    static JSONObject fromQueue(MessageQueue q) {
        return new JSONObject()
            .fluentPut("topic", q.getTopic())
            .fluentPut("broker", q.getBrokerName())
            .fluentPut("id", q.getQueueId());
    }

    static List<JSONObject> fromQueues(Collection<MessageQueue> queues) {
        return queues.stream().map(Convert::fromQueue).toList();
    }

    static Message toMessage(JSONObject m) {
        var message = new Message(m.getString("topic"), m.getString("tag"), m.getString("keys"),
            m.getIntValue("flag"), Base64.getDecoder().decode(m.getString("body")), true);
        JSONObject properties = m.getJSONObject("properties");
        if (properties != null) {
            // Unlike putUserProperty, this allows system properties such as DELAY.
            properties.forEach((name, value) -> MessageAccessor.putProperty(message, name, (String) value));
        }
        return message;
    }

    static List<JSONObject> fromMessages(List<MessageExt> messages) {
        return messages.stream().map(m -> new JSONObject()
            .fluentPut("topic", m.getTopic())
            .fluentPut("tag", m.getTags())
            .fluentPut("keys", m.getKeys())
            .fluentPut("flag", m.getFlag())
            .fluentPut("properties", m.getProperties())
            .fluentPut("body", Base64.getEncoder().encodeToString(m.getBody()))
            .fluentPut("queue", fromQueue(new MessageQueue(m.getTopic(), brokerName(m), m.getQueueId())))
            .fluentPut("offset", m.getQueueOffset())
            .fluentPut("offsetId", m instanceof MessageClientExt pulled ? pulled.getOffsetMsgId() : m.getMsgId())
            .fluentPut("storeMillis", m.getStoreTimestamp())
            .fluentPut("transactionId", m.getTransactionId())
            .fluentPut("storeSize", m.getStoreSize())).toList();
    }

    /** Adds each message's count of retries to its properties. */
    static List<JSONObject> withRetries(List<MessageExt> messages) {
        return messages.stream().map(m -> {
            var properties = new HashMap<>(m.getProperties());
            properties.put("reconsumed", String.valueOf(m.getReconsumeTimes()));
            return fromMessages(List.of(m)).getFirst().fluentPut("properties", properties);
        }).toList();
    }

    private static String brokerName(MessageExt message) {
        try {
            return message.getBrokerName();
        } catch (NoSuchMethodError _) {
            return ""; // 4.4.0 does not tell
        }
    }
}
