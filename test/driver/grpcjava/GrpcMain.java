/** The driver program for the Java gRPC library. */
void main() throws Exception {
    Driver.run(GrpcClients::library, Map.of(
        "producer", GrpcClients::producer,
        "simple", (_, config) -> GrpcClients.simple(config),
        "push", GrpcClients::push));
}
