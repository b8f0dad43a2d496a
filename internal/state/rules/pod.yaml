apiVersion: scalesim/v1
kind: StateRules
for: {kind: Pod}
goal: Running
timeout: 5m
goals:
  - goal: Completed
    when: >-
      self.text('spec.restartPolicy') in ['Never', 'OnFailure'] &&
      self.?metadata.annotations['scalesim/run-time'].orValue('') != 'forever' &&
      ['run-time', 'exit-code', 'failure-percent'].exists(key, self.?metadata.annotations['scalesim/' + key].hasValue())
rules:
  - state: Completed
    when: self.text('status.phase') == 'Succeeded'
    reason: succeeded
  - state: Failed
    when: self.text('status.phase') == 'Failed'
    reason: failed
    reasonExpression: >-
      self.status.why() != '' ? self.status.why() :
      (self.items('status.initContainerStatuses') + self.items('status.containerStatuses'))
        .filter(c, c.count('state.terminated.exitCode') != 0)
        .map(c, 'container %s exited with code %d %s'.format(
          [c.text('name'), c.count('state.terminated.exitCode'), c.state.terminated.why()]).trim())
        .first().orValue('')
  - state: Running
    when: self.text('status.phase') == 'Running' && self.isTrue('Ready')
    reason: ready
  - state: Degraded
    when: self.text('status.phase') == 'Unknown'
    reason: the pod's node does not report
  - state: Initializing
    when: self.isFalse('PodScheduled')
    reason: not scheduled
    reasonExpression: self.why('PodScheduled')
  - state: Initializing
    when: self.text('status.phase') in ['', 'Pending', 'Running']
    reasonExpression: >-
      (self.items('status.initContainerStatuses') + self.items('status.containerStatuses'))
        .filter(c, !(c.text('state.waiting.reason') in ['', 'PodInitializing']))
        .map(c, c.state.waiting.why())
        .first().orValue(
          self.why('Ready') != '' ? self.why('Ready') :
          self.text('status.phase') == 'Running' ? 'running but not ready' : 'pending')
