import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import org.apache.rocketmq.common.MQVersion;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;

/**
 * Runs the official Java client for the Go package driver, whose protocol.go defines requests and replies.
 * The same source builds against 4.x and 5.x, so it never names a class that moved between them.
 */
public final class Driver {
    /** An open producer, consumer, reader, admin or app. It serves "close" and the ops of its kind. */
    interface Client {
        void serve(String op, JSONObject request, JSONObject reply) throws Exception;
    }

    private static final PrintStream STDOUT =
        new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
    private static final Map<Long, Client> CLIENTS = new ConcurrentHashMap<>();

    public static void main(String[] args) throws Exception {
        System.setOut(System.err);
        var threads = Executors.newCachedThreadPool();
        var stdin = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = stdin.readLine()) != null; ) {
            JSONObject request = JSON.parseObject(line);
            threads.execute(() -> answer(request));
        }
        System.exit(0);
    }

    private static void answer(JSONObject request) {
        var reply = new JSONObject().fluentPut("id", request.getLongValue("id"));
        try {
            dispatch(request, reply);
        } catch (Throwable e) {
            e.printStackTrace();
            var text = new StringBuilder(e.toString());
            for (Throwable cause = e.getCause(); cause != null; cause = cause.getCause()) {
                text.append("; caused by ").append(cause);
            }
            reply.put("error", text.toString());
        }
        emit(reply);
    }

    private static void dispatch(JSONObject request, JSONObject reply) throws Exception {
        String op = request.getString("op");
        long id = request.getLongValue("id");
        long client = request.getLongValue("client");
        JSONObject config = request.getJSONObject("config");
        switch (op) {
            case "library" -> reply.put("library", MQVersion.getVersionDesc(MQVersion.CURRENT_VERSION)
                + " " + RemotingCommand.getSerializeTypeConfigInThisServer());
            case "producer" -> CLIENTS.put(id, new Producer(config));
            case "push" -> CLIENTS.put(id, Consumers.push(id, config));
            case "lite" -> CLIENTS.put(id, Consumers.lite(id, config));
            case "app" -> CLIENTS.put(id, new App(id, config));
            case "reader" -> CLIENTS.put(id, new Reader(config));
            case "admin" -> CLIENTS.put(id, new Admin(config));
            case "close" -> CLIENTS.remove(client).serve(op, request, reply);
            default -> CLIENTS.get(client).serve(op, request, reply);
        }
    }

    static void emit(JSONObject reply) {
        STDOUT.println(reply.toJSONString());
    }

    static Exception unknown(String op) {
        return new UnsupportedOperationException("the Java driver has no op " + op + " for this client");
    }
}
