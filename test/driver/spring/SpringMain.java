/** The driver program for rocketmq-spring-boot-starter. */
void main() throws Exception {
    Driver.run(Convert::library, Map.of(
        "producer", (id, config) -> new SpringApp(id, config, false),
        "push", (id, config) -> new SpringApp(id, config, true),
        "app", (id, config) -> new SpringApp(id, config, !config.getString("topic").isEmpty())));
}
