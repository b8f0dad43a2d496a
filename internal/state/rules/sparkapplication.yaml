apiVersion: scalesim/v1
kind: StateRules
for: {group: spark.apache.org, kind: SparkApplication}
goal: Completed
timeout: 10m
rules:
  - state: Initializing
    when: >-
      self.text('status.currentState.currentStateSummary') in ['', 'Submitted', 'ScheduledToRestart',
        'DriverRequested', 'DriverStarted', 'DriverReady', 'InitializedBelowThresholdExecutors']
    reason: no status yet
    reasonExpression: &current self.text('status.currentState.currentStateSummary')
  - state: Running
    when: self.text('status.currentState.currentStateSummary') in ['RunningHealthy', 'RunningWithPartialCapacity']
    reasonExpression: *current
  - state: Degraded
    when: self.text('status.currentState.currentStateSummary') == 'RunningWithBelowThresholdExecutors'
    reasonExpression: *current
  # The two clean-up states follow success and failure alike, so the outcome is
  # the latest state that is neither of them.
  - state: Completed
    when: >-
      (self.items('status.stateTransitionHistory') + [self.status.currentState]).map(s, s.text('currentStateSummary'))
        .filter(s, !(s in ['ResourceReleased', 'TerminatedWithoutReleaseResources'])).last().orValue('') == 'Succeeded'
    reason: Succeeded
  - state: Failed
    when: >-
      (self.items('status.stateTransitionHistory') + [self.status.currentState]).map(s, s.text('currentStateSummary'))
        .filter(s, !(s in ['ResourceReleased', 'TerminatedWithoutReleaseResources'])).last().orValue('') in
      ['Failed', 'SchedulingFailure', 'DriverEvicted', 'DriverStartTimedOut', 'DriverReadyTimedOut', 'ExecutorsStartTimedOut']
    reasonExpression: >-
      (self.items('status.stateTransitionHistory') + [self.status.currentState])
        .filter(s, !(s.text('currentStateSummary') in ['ResourceReleased', 'TerminatedWithoutReleaseResources']))
        .map(s, (s.text('currentStateSummary') + ' ' + s.why()).trim()).last().value()
