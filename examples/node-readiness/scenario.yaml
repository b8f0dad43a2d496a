# A controller keeps a taint on each node until the node's agent reports in.
apiVersion: scalesim/v1
kind: Scenario
metadata: {name: node-readiness}
params: {operator: testoperator, nodes: 1000, rate: 200/s, within: 10s}
nodes:
- {name: workers, count: "${{ params.nodes }}"}
processes:
- {name: manager, binary: "${{ params.operator }}", manifests: operator.yaml}
steps:
- name: rule
  apply:
    object: {apiVersion: example.com/v1, kind: NodeRule, metadata: {name: agent}, spec: {condition: AgentReady, taint: example.com/starting}}
- name: tainted
  wait:
    apiVersion: v1
    kind: Node
    count: ${{ params.nodes }}
    condition: self.items('spec.taints').exists(t, t.key == 'example.com/starting')
- name: report
  patchNodes: {conditions: {AgentReady: "True"}, rate: "${{ params.rate }}"}
  expect:
    condition: "!self.items('spec.taints').exists(t, t.key == 'example.com/starting')"
  limits:
    objectReady.p99: ${{ params.within }}
    controller.manager.node.time.p99: ${{ params.within }}
    api.manager.writesPerObject: 1.5
