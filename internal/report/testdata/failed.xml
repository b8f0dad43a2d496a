<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="web" tests="9" failures="2" errors="0" time="31.500">
  <testsuite name="web" tests="9" failures="2" errors="0" time="31.500" skipped="1" timestamp="2026-01-02T03:04:05">
    <properties>
      <property name="Started" value="2026-01-02 03:04:05 UTC"></property>
      <property name="Parameters" value="image=&#34;web:1&#34;, replicas=50"></property>
      <property name="Seed" value="7"></property>
      <property name="Cluster" value="embedded"></property>
      <property name="Profile" value="fast"></property>
      <property name="KWOK controller" value="local"></property>
      <property name="scalesim" value="v0.1.0"></property>
      <property name="Kubernetes" value="v1.36.3"></property>
      <property name="KWOK" value="v0.8.0"></property>
      <property name="Machine" value="linux/amd64, 2 cores, 8 GiB, Example CPU"></property>
      <property name="nodeGracePeriod" value="5s"></property>
    </properties>
    <testcase name="deploy" classname="web" time="3.200"></testcase>
    <testcase name="deploy: expect podsReady" classname="web" time="0.000"></testcase>
    <testcase name="deploy: limit podReady.p99" classname="web" time="0.000"></testcase>
    <testcase name="cycle" classname="web" time="16.000"></testcase>
    <testcase name="cycle/0/kill" classname="web" time="7.000"></testcase>
    <testcase name="cycle/1/kill" classname="web" time="9.000"></testcase>
    <testcase name="grow" classname="web" time="4.000">
      <failure message="380 of 400 pods Ready after 4s, and no progress is possible">grow: 380 of 400 pods Ready after 4s, and no progress is possible&#xA;  20 unschedulable: 0/20 nodes are available: 20 Insufficient cpu (web-3-x7k2p, ...)&#xA;  add a node or lower the requests</failure>
    </testcase>
    <testcase name="grow: expect podsReady" classname="web" time="0.000">
      <failure message="want 400, got 380">expect podsReady: want 400, got 380</failure>
    </testcase>
    <testcase name="remove" classname="web" time="0.000">
      <skipped message="not run"></skipped>
    </testcase>
    <system-out>unreliable: the pod watch had 1 gap&#xA;warning: 1 DaemonSet will run on the fake nodes&#xA;</system-out>
  </testsuite>
</testsuites>
