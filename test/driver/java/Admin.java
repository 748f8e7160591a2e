import com.alibaba.fastjson.JSONObject;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.common.MQVersion;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.constant.PermName;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

final class Admin implements Driver.Client {
    private static final long TIMEOUT_MILLIS = 20_000;
    private static final String CLUSTER = "DefaultCluster";

    private final DefaultMQAdminExt admin;
    private final Set<String> nameServers;

    Admin(JSONObject config) throws Exception {
        admin = new DefaultMQAdminExt(Convert.signer(config), TIMEOUT_MILLIS);
        nameServers = Set.copyOf(Convert.nameServers(config));
        Convert.connect(admin, config);
        admin.start();
    }

    @Override
    public void serve(String op, JSONObject request, JSONObject reply) throws Exception {
        String topic = request.getString("topic");
        String addr = request.getString("addr");
        int count = request.getIntValue("count");
        switch (op) {
            case "createTopic" -> admin.createAndUpdateTopicConfig(addr,
                new TopicConfig(topic, count, count, PermName.PERM_READ | PermName.PERM_WRITE));
            case "deleteTopic" -> {
                admin.deleteTopicInBroker(Set.of(addr), topic);
                // 5.x swapped the last two parameters.
                if (MQVersion.getVersionDesc(MQVersion.CURRENT_VERSION).startsWith("V4")) {
                    admin.deleteTopicInNameServer(nameServers, topic, CLUSTER);
                } else {
                    admin.deleteTopicInNameServer(nameServers, CLUSTER, topic);
                }
            }
            case "topics" -> reply.put("topics", admin.fetchAllTopicList().getTopicList());
            case "queues" -> reply.put("queues", Convert.fromQueues(MQClientInstance
                .topicRouteData2TopicPublishInfo(topic, admin.examineTopicRouteInfo(topic)).getMessageQueueList()));
            case "progress" -> reply.put("progress", progress(request.getString("group"), topic));
            case "close" -> admin.shutdown();
            default -> throw Driver.unknown(op);
        }
    }

    private List<JSONObject> progress(String group, String topic) throws Exception {
        var rows = new ArrayList<JSONObject>();
        admin.examineConsumeStats(group, topic).getOffsetTable().forEach((queue, offsets) -> rows.add(new JSONObject()
            .fluentPut("queue", Convert.fromQueue(queue))
            .fluentPut("committed", offsets.getConsumerOffset())
            .fluentPut("end", offsets.getBrokerOffset())));
        return rows;
    }
}
