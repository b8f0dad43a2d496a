apiVersion: scalesim/v1
kind: StateRules
for: {group: nvidia.com, kind: DynamoGraphDeployment}
goal: Running
timeout: 5m
rules:
  - state: Initializing
    when: self.stale()
    reason: the controller has not seen the latest spec
  # The graph is a service: successful means that it is serving.
  - state: Running
    when: self.text('status.state') == 'successful'
    reasonExpression: &state (self.text('status.state') + ' ' + self.why('Ready')).trim()
  - state: Failed
    when: self.text('status.state') == 'failed'
    reasonExpression: *state
  - state: Initializing
    when: self.text('status.state') in ['', 'initializing', 'pending']
    reason: no status yet
    reasonExpression: *state
