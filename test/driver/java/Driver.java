import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.function.Supplier;

/**
 * Serves Java clients to the Go package driver, whose protocol.go defines requests and replies.
 * The same source builds against 4.x and 5.x, so it never names a class that moved between them.
 */
final class Driver {
    /** An open producer, consumer, reader, admin or app. It serves "close" and the ops of its kind. */
    interface Client {
        void serve(String op, JSONObject request, JSONObject reply) throws Exception;
    }

    /** Starts a client. Its events carry id. */
    interface Opener {
        Client open(long id, JSONObject config) throws Exception;
    }

    private static final PrintStream STDOUT =
        new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
    private static final Map<Long, Client> CLIENTS = new ConcurrentHashMap<>();
    private static Supplier<String> library;

    /** Serves requests until the input ends. library describes the library, and openers is by op. */
    static void run(Supplier<String> library, Map<String, Opener> openers) throws Exception {
        Driver.library = library;
        System.setOut(System.err);
        var threads = Executors.newCachedThreadPool();
        var stdin = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = stdin.readLine()) != null; ) {
            JSONObject request = JSON.parseObject(line);
            threads.execute(() -> answer(openers, request));
        }
        System.exit(0);
    }

    private static void answer(Map<String, Opener> openers, JSONObject request) {
        var reply = new JSONObject().fluentPut("id", request.getLongValue("id"));
        try {
            dispatch(openers, request, reply);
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

    private static void dispatch(Map<String, Opener> openers, JSONObject request, JSONObject reply) throws Exception {
        String op = request.getString("op");
        long id = request.getLongValue("id");
        long client = request.getLongValue("client");
        if (openers.containsKey(op)) {
            CLIENTS.put(id, openers.get(op).open(id, request.getJSONObject("config")));
            return;
        }
        switch (op) {
            case "library" -> reply.put("library", library.get());
            case "close" -> CLIENTS.remove(client).serve(op, request, reply);
            default -> CLIENTS.get(client).serve(op, request, reply);
        }
    }

    static void emit(JSONObject reply) {
        STDOUT.println(reply.toJSONString());
    }

    static JSONObject event(long id, String kind) {
        return new JSONObject().fluentPut("id", id).fluentPut("event", kind);
    }

    static void deliver(long id, List<JSONObject> deliveries) {
        emit(event(id, "delivered").fluentPut("deliveries", deliveries));
    }

    static Exception unknown(String op) {
        return new UnsupportedOperationException("the Java driver has no op " + op + " for this client");
    }
}
