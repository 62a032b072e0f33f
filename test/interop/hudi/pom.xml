<?xml version="1.0" encoding="UTF-8"?>
<!-- What Spark lacks to reach s3a:// paths: Hadoop's connector, and the few modules of the AWS SDK that it uses. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>segivf</groupId>
  <artifactId>s3a</artifactId>
  <version>1</version>
  <properties>
    <sdk>2.29.52</sdk>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-aws</artifactId>
      <version>3.4.1</version>
      <exclusions>
        <exclusion>
          <groupId>software.amazon.awssdk</groupId>
          <artifactId>bundle</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>software.amazon.awssdk</groupId>
      <artifactId>s3-transfer-manager</artifactId>
      <version>${sdk}</version>
    </dependency>
    <dependency>
      <groupId>software.amazon.awssdk</groupId>
      <artifactId>apache-client</artifactId>
      <version>${sdk}</version>
    </dependency>
  </dependencies>
</project>
