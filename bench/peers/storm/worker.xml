<?xml version="1.0" encoding="UTF-8"?>
<Configuration>
  <Appenders>
    <File name="log" fileName="${sys:storm.home}/workers.log">
      <PatternLayout pattern="%d %p %c{1} %m%n"/>
    </File>
  </Appenders>
  <Loggers>
    <Root level="warn">
      <AppenderRef ref="log"/>
    </Root>
  </Loggers>
</Configuration>
