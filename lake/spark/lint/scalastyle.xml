<scalastyle commentFilter="disabled">
  <name>segivf</name>
  <check level="error" class="org.scalastyle.file.FileTabChecker" enabled="true"/>
  <check level="error" class="org.scalastyle.file.WhitespaceEndOfLineChecker" enabled="true"/>
  <check level="error" class="org.scalastyle.file.NewLineAtEofChecker" enabled="true"/>
  <check level="error" class="org.scalastyle.file.FileLineLengthChecker" enabled="true">
    <parameters><parameter name="maxLineLength">120</parameter></parameters>
  </check>
  <check level="error" class="org.scalastyle.file.FileLengthChecker" enabled="true">
    <parameters><parameter name="maxFileLength">500</parameter></parameters>
  </check>
  <check level="error" class="org.scalastyle.scalariform.MethodLengthChecker" enabled="true">
    <parameters><parameter name="maxLength">50</parameter></parameters>
  </check>
  <check level="error" class="org.scalastyle.scalariform.ClassNamesChecker" enabled="true"/>
  <check level="error" class="org.scalastyle.scalariform.MethodNamesChecker" enabled="true"/>
  <check level="error" class="org.scalastyle.scalariform.IfBraceChecker" enabled="true"/>
  <check level="error" class="org.scalastyle.scalariform.ReturnChecker" enabled="true"/>
  <check level="error" class="org.scalastyle.scalariform.NullChecker" enabled="true"/>
  <check level="error" class="org.scalastyle.scalariform.VarFieldChecker" enabled="true"/>
  <check level="error" class="org.scalastyle.scalariform.EqualsHashCodeChecker" enabled="true"/>
  <check level="error" class="org.scalastyle.scalariform.StructuralTypeChecker" enabled="true"/>
  <check level="error" class="org.scalastyle.scalariform.PublicMethodsHaveTypeChecker" enabled="true"/>
  <check level="error" class="org.scalastyle.scalariform.SimplifyBooleanExpressionChecker" enabled="true"/>
  <check level="error" class="org.scalastyle.scalariform.NotImplementedErrorUsage" enabled="true"/>
</scalastyle>
