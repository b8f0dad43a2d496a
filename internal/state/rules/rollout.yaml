apiVersion: scalesim/v1
kind: StateRules
for: {group: argoproj.io, kind: Rollout}
goal: Running
timeout: 5m
goals:
  - goal: Suspended
    when: self.flag('spec.paused')
rules:
  - state: Suspended
    when: self.flag('spec.paused')
    reason: spec.paused is true
  - state: Initializing
    when: self.stale()
    reason: the controller has not seen the latest spec
  # Argo's Degraded is an abort, a passed deadline or an invalid spec. Only the last clears without a
  # new request: a Service or an AnalysisTemplate that the spec names may be yet to come.
  - state: Initializing
    when: self.text('status.phase') == 'Degraded' && self.isTrue('InvalidSpec')
    reason: InvalidSpec
    reasonExpression: &message self.text('status.message')
  - state: Failed
    when: self.text('status.phase') == 'Degraded'
    reason: Degraded
    reasonExpression: *message
  - state: Initializing
    when: self.flag('status.controllerPause') && size(self.items('status.pauseConditions')) == 0
    reason: resuming
  - state: Suspended
    when: self.text('status.phase') == 'Paused'
    reason: Paused
    reasonExpression: *message
  - state: Running
    when: self.text('status.phase') == 'Healthy'
    reasonExpression: >-
      '%d of %d available'.format([self.count('status.availableReplicas'), self.count('spec.replicas', 1)])
  - state: Initializing
    when: self.text('status.phase') in ['', 'Progressing']
    reason: progressing
    reasonExpression: *message
