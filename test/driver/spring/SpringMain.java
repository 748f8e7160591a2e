import java.util.Map;

/** The driver program for rocketmq-spring-boot-starter. */
public final class SpringMain {
    public static void main(String[] args) throws Exception {
        Driver.run(Map.of(
            "producer", (id, config) -> new SpringApp(id, config, false),
            "push", (id, config) -> new SpringApp(id, config, true),
            "app", (id, config) -> new SpringApp(id, config, !config.getString("topic").isEmpty())));
    }
}
