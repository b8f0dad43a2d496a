apiVersion: scalesim/v1
kind: StateRules
for: {group: serving.kserve.io, kind: InferenceService}
goal: Running
timeout: 5m
goals:
  - goal: Suspended
    when: self.?metadata.annotations['serving.kserve.io/stop'].orValue('') == 'true'
# observedGeneration is copied from a child object, so it says nothing of this one.
rules:
  - state: Suspended
    when: self.isTrue('Stopped')
    reason: stopped
  - state: Failed
    when: self.text('status.modelStatus.transitionStatus') in ['BlockedByFailedLoad', 'InvalidSpec']
    reasonExpression: >-
      (self.status.modelStatus.transitionStatus + ' ' + self.status.modelStatus.?lastFailureInfo.orValue({}).why()).trim()
  - state: Failed
    when: self.isFalse('Ready') && self.reason('Ready') == 'ProgressDeadlineExceeded'
    reasonExpression: self.why('Ready')
  - state: Running
    when: self.isTrue('Ready')
    reason: ready
  # Without Knative, Ready is False during an ordinary start-up.
  - state: Initializing
    reason: deploying
    reasonExpression: self.why('Ready')
