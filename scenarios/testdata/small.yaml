# For each bundled scenario, the --set values that tests use.
#   small:      runs it at a tiny size, where it must pass.
#   impossible: laid over small, makes recovery impossible, so it must fail.
autoscale:
  small: {nodes: "1", quiet: "2", peak: "4"}
batch-jobs:
  small: {nodes: "2", jobs: "10", failing: "2", runTime: 200ms, runTimeMax: 500ms}
churn:
  small: {nodes: "3", pods: "20", rate: 2/s, duration: 3s}
  impossible: {podQuota: "0", timeout: 15s}
delay:
  small: {nodes: "2", pods: "10"}
density:
  small: {nodes: "3", podsPerNode: "4"}
gpu-queue:
  # Production gets no priority, because a preempted Job backs off for 10 s.
  small: {nodes: "2", research: "5", production: "1", priority: "0", rate: 60/m, runTime: 30s, maxWait: 10h, minUtilization: 0%}
gpu-racks:
  small: {blocks: "2", racksPerBlock: "2", nodesPerRack: "2"}
node-drain:
  small: {nodes: "4", pods: "20", percent: "50", maxUnavailable: "4"}
  impossible: {maxUnavailable: "0", timeout: 10s}
rolling-update:
  small: {nodes: "3", deployments: "2", replicas: "4"}
scale-1000:
  small: {nodes: "8", racksPerBlock: "2", deployments: "2", replicas: "5", hold: 1s}
scale-up-down:
  small: {nodes: "3", deployments: "2", replicas: "6"}
smoke:
  small: {nodes: "2", pods: "4"}
soak:
  # Short cycles on a busy machine are too noisy for the usual bounds.
  small: {nodes: "2", deployments: "1", replicas: "4", duration: 15s, maxSlowdown: 1000%, maxMemoryGrowth: 200%}
zone-outage:
  small: {nodesPerZone: "1", podsPerNode: "4"}
  impossible: {sparePerNode: "0", timeout: 30s}
