# Synthetic, model-labelled cases. The reason must contain `reason`; the goal,
# where given, is the object's own. A condition is written Type=Status/Reason/Message.
v1 Pod:
  no status: {is: Initializing, goal: Running}
  null parts: {is: Initializing, goal: Running, metadata: {annotations: null}, spec: {restartPolicy: Never}, status: null}
  unschedulable: {is: Initializing, reason: "Unschedulable: no room", status: {phase: Pending, conditions: [PodScheduled=False/Unschedulable/no room]}}
  image not pulled: {is: Initializing, reason: "ImagePullBackOff: no such image", status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: ImagePullBackOff, message: no such image}}}]}}
  init container crashes: {is: Initializing, reason: CrashLoopBackOff, status: {phase: Pending, initContainerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}], containerStatuses: [{state: {waiting: {reason: PodInitializing}}}]}}
  gate closed: {is: Initializing, reason: ReadinessGatesNotReady, status: {phase: Running, conditions: [Ready=False/ReadinessGatesNotReady]}}
  ready: {is: Running, status: {phase: Running, conditions: [Ready=True]}}
  succeeded but still says ready: {is: Completed, status: {phase: Succeeded, conditions: [Ready=True]}}
  exit code: {is: Failed, reason: container b exited with code 3 Error, status: {phase: Failed, containerStatuses: [{name: a, state: {terminated: {exitCode: 0}}}, {name: b, state: {terminated: {exitCode: 3, reason: Error}}}]}}
  evicted: {is: Failed, reason: Evicted, status: {phase: Failed, reason: Evicted}}
  phase unknown: {is: Degraded, status: {phase: Unknown}}
  deleted after success: {is: Terminating, metadata: {deletionTimestamp: "2026-03-01T00:00:00Z"}, status: {phase: Succeeded}}
  run time: {is: Initializing, goal: Completed, metadata: {annotations: {scalesim/run-time: 2s}}, spec: {restartPolicy: OnFailure}}
  run time but always restarted: {is: Initializing, goal: Running, metadata: {annotations: {scalesim/run-time: 2s}}, spec: {restartPolicy: Always}}
  runs forever: {is: Initializing, goal: Running, metadata: {annotations: {scalesim/run-time: forever}}, spec: {restartPolicy: Never}}
apps/v1 Deployment:
  no replicas and unseen: {is: Initializing, spec: {replicas: 0}}
  just created: {is: Initializing, status: {conditions: [Progressing=True/NewReplicaSetCreated]}}
  one replica by default: {is: Initializing, reason: 0 of 1 available, status: {observedGeneration: 1}}
  starting: {is: Initializing, reason: 3 of 5 available, spec: {replicas: 5}, status: {observedGeneration: 1, replicas: 5, updatedReplicas: 5, availableReplicas: 3, conditions: [Progressing=True/ReplicaSetUpdated]}}
  available: {is: Running, goal: Running, reason: 5 of 5, spec: {replicas: 5}, status: {observedGeneration: 1, replicas: 5, updatedReplicas: 5, availableReplicas: 5}}
  scaled to zero: {is: Running, spec: {replicas: 0}, status: {observedGeneration: 1}}
  stale success: {is: Initializing, metadata: {generation: 2}, status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1}}
  stale failure: {is: Initializing, metadata: {generation: 2}, status: {observedGeneration: 1, conditions: [Progressing=False/ProgressDeadlineExceeded]}}
  old pods remain: {is: Initializing, reason: "1 of 1 updated, 1 old", status: {observedGeneration: 1, replicas: 2, updatedReplicas: 1, availableReplicas: 1, conditions: [Available=True]}}
  deadline in a rollout: {is: Failed, reason: "ProgressDeadlineExceeded: timed out", status: {observedGeneration: 1, replicas: 2, updatedReplicas: 1, availableReplicas: 1, conditions: [Available=True, Progressing=False/ProgressDeadlineExceeded/timed out]}}
  pods lost: {is: Degraded, status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, conditions: [Available=False, Progressing=True/NewReplicaSetAvailable]}}
  scaling up: {is: Initializing, metadata: {generation: 2}, spec: {replicas: 9}, status: {observedGeneration: 2, replicas: 9, updatedReplicas: 9, availableReplicas: 1, conditions: [Available=False, Progressing=True/NewReplicaSetAvailable]}}
  over quota: {is: Initializing, reason: exceeded quota, status: {observedGeneration: 1, conditions: [ReplicaFailure=True/FailedCreate/exceeded quota]}}
  paused: {is: Suspended, goal: Suspended, spec: {paused: true}, status: {observedGeneration: 1, conditions: [Progressing=Unknown/DeploymentPaused]}}
  count of the wrong type: {is: Undefined, reason: 'spec.replicas is "3", want a whole number', spec: {replicas: "3"}, status: {observedGeneration: 1}}
apps/v1 ReplicaSet:
  starting: {is: Initializing, reason: 3 of 5 ready, spec: {replicas: 5}, status: {observedGeneration: 1, readyReplicas: 3}}
  create is retried: {is: Initializing, reason: FailedCreate, status: {observedGeneration: 1, conditions: [ReplicaFailure=True/FailedCreate]}}
  stale: {is: Initializing, metadata: {generation: 2}, status: {observedGeneration: 1, readyReplicas: 1}}
  ready: {is: Running, status: {observedGeneration: 1, readyReplicas: 1}}
v1 ReplicationController:
  starting: {is: Initializing, status: {observedGeneration: 1}}
  ready: {is: Running, status: {observedGeneration: 1, readyReplicas: 1}}
apps/v1 StatefulSet:
  starting: {is: Initializing, reason: 1 of 4 ready, spec: {replicas: 4}, status: {observedGeneration: 1, readyReplicas: 1, updatedReplicas: 2}}
  surplus in a scale-down: {is: Running, spec: {replicas: 1}, status: {observedGeneration: 1, replicas: 4, readyReplicas: 4, updatedReplicas: 3}}
  rolling: {is: Initializing, reason: 1 of 4 updated, spec: {replicas: 4}, status: {observedGeneration: 1, readyReplicas: 4, updatedReplicas: 1}}
  partition reached: {is: Running, spec: {replicas: 4, updateStrategy: {rollingUpdate: {partition: 3}}}, status: {observedGeneration: 1, readyReplicas: 4, updatedReplicas: 1, currentRevision: a, updateRevision: b}}
  on delete, not yet deleted: {is: Initializing, reason: OnDelete, spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 1, readyReplicas: 1}}
  on delete, replaced: {is: Running, spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 1, readyReplicas: 1, updatedReplicas: 1, currentRevision: a, updateRevision: b}}
apps/v1 DaemonSet:
  before the first sync: {is: Initializing, status: {desiredNumberScheduled: 0, numberReady: 0}}
  no node matches: {is: Running, reason: no node, status: {observedGeneration: 1, desiredNumberScheduled: 0}}
  starting: {is: Initializing, reason: 2 of 7 available, status: {observedGeneration: 1, desiredNumberScheduled: 7, updatedNumberScheduled: 7, numberAvailable: 2}}
  rolling: {is: Initializing, reason: 2 of 7 updated, status: {observedGeneration: 1, desiredNumberScheduled: 7, updatedNumberScheduled: 2, numberAvailable: 7}}
  ready: {is: Running, status: {observedGeneration: 1, desiredNumberScheduled: 7, updatedNumberScheduled: 7, numberAvailable: 7}}
batch/v1 Job:
  no status: {is: Initializing, goal: Completed}
  nothing ready: {is: Initializing, reason: "1 active, 0 ready", status: {active: 1, ready: 0}}
  retrying: {is: Initializing, reason: 1 failed, status: {failed: 1, conditions: [Failed=False]}}
  active: {is: Running, status: {active: 3, ready: 1, failed: 2}}
  between pods: {is: Running, status: {succeeded: 1}}
  success not yet counted: {is: Running, status: {uncountedTerminatedPods: {succeeded: [a]}}}
  criteria met: {is: Completed, status: {conditions: [SuccessCriteriaMet=True]}}
  complete: {is: Completed, reason: CompletionsReached, status: {conditions: [Complete=True/CompletionsReached]}}
  failure target: {is: Failed, reason: "BackoffLimitExceeded: too many", status: {active: 1, ready: 1, conditions: [FailureTarget=True/BackoffLimitExceeded/too many]}}
  failed, then suspended: {is: Failed, reason: DeadlineExceeded, spec: {suspend: true}, status: {conditions: [Failed=True/DeadlineExceeded]}}
  suspending: {is: Suspended, goal: Suspended, spec: {suspend: true}, status: {active: 1, ready: 1}}
  suspended with null labels: {is: Suspended, goal: Suspended, metadata: {labels: null}, spec: {suspend: true}}
  queued by Kueue: {is: Suspended, goal: Completed, metadata: {labels: {kueue.x-k8s.io/queue-name: q}}, spec: {suspend: true}}
  resuming: {is: Initializing, spec: {suspend: false}, status: {succeeded: 1, conditions: [Suspended=True]}}
  resumed: {is: Running, status: {active: 1, ready: 1, conditions: [Suspended=False/JobResumed]}}
  forever, partly ready: {is: Initializing, goal: Running, spec: {parallelism: 3, template: &forever {metadata: {annotations: {scalesim/run-time: forever}}}}, status: {active: 3, ready: 2}}
  forever, fewer completions: {is: Running, goal: Running, spec: {parallelism: 3, completions: 2, template: *forever}, status: {active: 2, ready: 2}}
batch/v1 CronJob:
  never scheduled: {is: Running, goal: Running, reason: idle}
  active: {is: Running, reason: 1 active, status: {active: [{name: a}]}}
  suspended while active: {is: Suspended, goal: Suspended, spec: {suspend: true}, status: {active: [{name: a}]}}

# Kinds without rules.
v1 ConfigMap:
  any: {is: Running, goal: Running, reason: nothing to wait for}
  deleted: {is: Terminating, metadata: {deletionTimestamp: "2026-03-01T00:00:00Z"}}
v1 Service:
  not Knative's: {is: Running, reason: nothing to wait for, status: {loadBalancer: {}}}
rbac.authorization.k8s.io/v1 ClusterRole:
  any: {is: Running}
apiextensions.k8s.io/v1 CustomResourceDefinition:
  any: {is: Running}
kwok.x-k8s.io/v1alpha1 Stage:
  any: {is: Running}
v1 Node:
  down: {is: Initializing, status: {conditions: [Ready=Unknown]}}
v1 Deployment:
  wrong group is not passive: {is: Initializing}
batch.example.com/v1 Job:
  not Kubernetes' Job: {is: Undefined, goal: Running, status: {conditions: [Complete=True]}}
example.com/v1 Widget:
  no status: {is: Initializing, reason: declare it passive}
  no Ready condition: {is: Undefined, reason: 'status: {"phase":"Up"}', status: {phase: Up}}
  ready: {is: Running, status: {conditions: [Ready=True]}}
  ready as a YAML boolean: {is: Running, status: {conditions: [{type: Ready, status: True}]}}
  not ready: {is: Initializing, reason: "Ready=False Slow: line one line two", status: {conditions: ["Ready=False/Slow/line one\n\tline two"]}}
  stale status: {is: Initializing, metadata: {generation: 2}, status: {observedGeneration: 1, conditions: [Ready=True]}}
  stale as a string: {is: Initializing, metadata: {generation: 2}, status: {observedGeneration: "1", conditions: [Ready=True]}}
  stale condition: {is: Initializing, metadata: {generation: 2}, status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}}
