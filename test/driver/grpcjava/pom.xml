<?xml version="1.0" encoding="UTF-8"?>
<!-- Resolves the gRPC client, in the version given as -Dclient.version. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.github.keelmq</groupId>
  <artifactId>grpc-driver</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <maven.compiler.release>25</maven.compiler.release>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-client-java</artifactId>
      <version>${client.version}</version>
    </dependency>
  </dependencies>
</project>
