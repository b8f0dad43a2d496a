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
  # Under the default scheduler, some releases of Grove report no more than this.
  - state: Running
    when: >-
      self.isTrue('Initialized') && self.text('status.phase') in ['', 'Pending'] &&
      !self.items('status.conditions').exists(c, c.text('type') in ['Scheduled', 'Ready'] && c.text('status') != 'True')
    reason: its pods exist, and it reports no more
  - state: Initializing
    reason: not scheduled yet
    reasonExpression: >-
      (self.text('status.phase') + ' ' +
        self.why(self.isFalse('Initialized') ? 'Initialized' : self.isFalse('Scheduled') ? 'Scheduled' : 'Ready')).trim()
