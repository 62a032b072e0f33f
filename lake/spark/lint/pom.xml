<!-- Only fetches the linter, for make lint. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>segivf</groupId>
  <artifactId>scalastyle</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.scalastyle</groupId>
      <artifactId>scalastyle_2.12</artifactId>
      <version>1.0.0</version>
    </dependency>
  </dependencies>
</project>
