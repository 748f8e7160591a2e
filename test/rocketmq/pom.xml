<?xml version="1.0" encoding="UTF-8"?>
<!-- Resolves one RocketMQ release, given as -Drocketmq.version, with the profile "client" or "server". -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.github.keelmq</groupId>
  <artifactId>rocketmq</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <profiles>
    <profile>
      <id>client</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.rocketmq</groupId>
          <artifactId>rocketmq-client</artifactId>
          <version>${rocketmq.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.rocketmq</groupId>
          <artifactId>rocketmq-tools</artifactId>
          <version>${rocketmq.version}</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>server</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.rocketmq</groupId>
          <artifactId>rocketmq-namesrv</artifactId>
          <version>${rocketmq.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.rocketmq</groupId>
          <artifactId>rocketmq-broker</artifactId>
          <version>${rocketmq.version}</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.6.1</version>
      </plugin>
    </plugins>
  </build>
</project>
