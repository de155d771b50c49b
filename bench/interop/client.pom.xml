<!-- The jars of one ActiveMQ client, which interop.mk names, and a logger. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>spillway</groupId>
  <artifactId>jms-client</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.activemq</groupId>
      <artifactId>${client.artifact}</artifactId>
      <version>${client.version}</version>
      <!-- What 5.7.0 needs only as a broker. -->
      <exclusions>
        <exclusion><groupId>org.springframework</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.fusesource.mqtt-client</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>commons-net</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.jasypt</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-api</artifactId>
      <version>2.0.17</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>2.0.17</version>
    </dependency>
  </dependencies>
</project>
