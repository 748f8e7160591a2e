/** The driver program for the Java library itself. */
void main() throws Exception {
    // With lambdas, a class is loaded only when it is used. 4.4.0 lacks what LiteConsumer needs.
    Driver.run(Convert::library, Map.of(
        "producer", (_, config) -> new Producer(config),
        "push", (id, config) -> Consumers.push(id, config),
        "lite", (id, config) -> new LiteConsumer(id, config),
        "app", (id, config) -> new App(id, config),
        "reader", (_, config) -> new Reader(config),
        "admin", (_, config) -> new Admin(config)));
}
