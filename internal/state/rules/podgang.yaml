apiVersion: scalesim/v1
kind: StateRules
for: {group: scheduler.grove.io, kind: PodGang}
goal: Running
timeout: 5m
rules:
  - state: Degraded
    when: self.isTrue('DisruptionTarget') || self.isTrue('Unhealthy')
    reason: unhealthy, or about to be terminated
    reasonExpression: "self.why(self.isTrue('DisruptionTarget') ? 'DisruptionTarget' : 'Unhealthy')"
  # The phase says that the pods run, and the condition, where there is one, that they are ready.
  - state: Running
    when: self.isTrue('Ready') || self.text('status.phase') == 'Running' && !self.isFalse('Ready')
    reason: running
  - state: Initializing
    reason: not scheduled yet
    reasonExpression: >-
      (self.text('status.phase') + ' ' +
        self.why(self.isFalse('Initialized') ? 'Initialized' : self.isFalse('Scheduled') ? 'Scheduled' : 'Ready')).trim()
