import java.util.Map;

/** The driver program for the Java library itself. */
public final class Main {
    public static void main(String[] args) throws Exception {
        // With lambdas, a class is loaded only when it is used. 4.4.0 lacks what LiteConsumer needs.
        Driver.run(Map.of(
            "producer", (id, config) -> new Producer(config),
            "push", (id, config) -> Consumers.push(id, config),
            "lite", (id, config) -> new LiteConsumer(id, config),
            "app", (id, config) -> new App(id, config),
            "reader", (id, config) -> new Reader(config),
            "admin", (id, config) -> new Admin(config)));
    }
}
