apiVersion: scalesim/v1
kind: StateRules
for: {group: milvus.io, kind: Milvus}
goal: Running
timeout: 5m
goals:
  # A component that names no replicas has one, so the one that serves must name 0.
  - goal: Suspended
    when: >-
      self.count(self.text('spec.mode') == 'cluster' ? 'spec.components.proxy.replicas' : 'spec.components.standalone.replicas', 1) == 0 &&
      self.items('spec.components').all(c, type(c) != map || c.count('replicas') == 0)
rules:
  - state: Terminating
    when: self.text('status.status') == 'Deleting'
    reason: Deleting
  - state: Suspended
    when: self.text('status.status') == 'Stopped'
    reason: every component has 0 replicas
  - state: Initializing
    when: self.stale()
    reason: the controller has not seen the latest spec
  # Healthy follows MilvusReady alone, and holds during a rollout.
  - state: Initializing
    when: self.text('status.status') == 'Healthy' && self.isFalse('MilvusUpdated')
    reason: the rollout is unfinished
    reasonExpression: self.why('MilvusUpdated')
  - state: Running
    when: self.text('status.status') == 'Healthy'
    reason: Healthy
  - state: Degraded
    when: self.text('status.status') == 'Unhealthy'
    reasonExpression: &unready >-
      ([self.text('status.status')].filter(phase, phase != '') +
        ['EtcdReady', 'StorageReady', 'MsgStreamReady', 'MilvusReady']
          .filter(c, self.isFalse(c)).map(c, (c + '=False ' + self.why(c)).trim())).join('; ')
  - state: Initializing
    when: self.text('status.status') in ['', 'Pending']
    reason: no status yet
    reasonExpression: *unready
