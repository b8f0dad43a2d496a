apiVersion: scalesim/v1
kind: StateRules
for: {group: serving.knative.dev, kind: Service}
goal: Running
timeout: 5m
# The same reason occurs with Unknown and with False, so only the status decides.
rules:
  - state: Initializing
    when: self.stale()
    reason: the controller has not seen the latest spec
  - state: Running
    when: self.isTrue('Ready')
    reason: ready
  - state: Failed
    when: self.isFalse('Ready')
    reason: Ready=False
    reasonExpression: self.why('Ready')
  - state: Initializing
    reason: deploying
    reasonExpression: self.why('Ready')
