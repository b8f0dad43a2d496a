apiVersion: scalesim/v1
kind: StateRules
for: {group: batch, kind: CronJob}
goal: Running
timeout: 5m
goals:
  - goal: Suspended
    when: self.flag('spec.suspend')
rules:
  - state: Suspended
    when: self.flag('spec.suspend')
    reason: spec.suspend is true
  - state: Running
    when: size(self.items('status.active')) > 0
    reasonExpression: "'Jobs: %d active'.format([size(self.items('status.active'))])"
  # The controller writes nothing until the first run, which may be days away.
  - state: Running
    reason: idle until its next scheduled time
