<?xml version='1.0' encoding='utf-8'?>
<testsuites tests="1" failures="0" skipped="0">
  <testsuite tests="1" failures="0" skipped="0" name="portkit check" errors="0" time="2.53">
    <testcase classname="double.py:double" name="interpreter" time="2.53">
      <system-out>ran on the CPU</system-out>
    </testcase>
  </testsuite>
</testsuites>