# Synthetic, model-labelled cases, in the format of kubernetes.yaml.
jobset.x-k8s.io/v1alpha2 JobSet:
  just created: {is: Initializing, goal: Completed, status: {replicatedJobsStatus: [{active: 0, ready: 0}]}}
  active with nothing to show: {is: Initializing, status: {replicatedJobsStatus: [{active: 2}]}}
  ready: {is: Running, reason: "3 active, 1 ready", status: {replicatedJobsStatus: [{active: 2}, {active: 1, ready: 1}]}}
  ready flap: {is: Running, status: {replicatedJobsStatus: [{active: 3, succeeded: 1}]}}
  succeeded before the condition: {is: Running, status: {replicatedJobsStatus: [{succeeded: 4}]}}
  restarting: {is: Initializing, reason: restart 1, status: {restarts: 1, replicatedJobsStatus: [{failed: 1}], conditions: [RestartingJobSet=True]}}
  completed by condition: {is: Completed, status: {conditions: [Completed=True]}}
  completed by terminal state: {is: Completed, status: {terminalState: Completed}}
  failed by condition: {is: Failed, reason: FailedJobs, status: {conditions: [Failed=True/FailedJobs]}}
  failed by terminal state: {is: Failed, status: {terminalState: Failed}}
  suspended: {is: Suspended, goal: Suspended, spec: {suspend: true}}
  resuming: {is: Initializing, status: {replicatedJobsStatus: [{succeeded: 1}], conditions: [Suspended=True]}}
  forever, partly ready: {is: Initializing, goal: Running, spec: &forever {replicatedJobs: [{replicas: 2, template: {spec: {template: {metadata: {annotations: {scalesim/run-time: forever}}}}}}]}, status: {replicatedJobsStatus: [{active: 2, ready: 1}]}}
  forever, ready: {is: Running, goal: Running, spec: *forever, status: {replicatedJobsStatus: [{active: 2, ready: 2}]}}
leaderworkerset.x-k8s.io/v1 LeaderWorkerSet:
  start-up: {is: Initializing, reason: 0 of 1 groups, status: {conditions: [Progressing=True]}}
  scale-down lag: {is: Running, status: {replicas: 4, readyReplicas: 1, conditions: [Progressing=False/GroupsProgressing, Available=True/AllGroupsReady]}}
  old reason on a false condition: {is: Initializing, status: {readyReplicas: 1, conditions: [Available=False/AllGroupsReady]}}
  updating: {is: Initializing, reason: updated, status: {readyReplicas: 1, conditions: [UpdateInProgress=True, Available=True]}}
  scale-up before v0.9: {is: Initializing, metadata: {generation: 2}, spec: {replicas: 3}, status: {readyReplicas: 1, conditions: [Available=True]}}
  stale: {is: Initializing, metadata: {generation: 2}, status: {observedGeneration: 1, readyReplicas: 1, conditions: [Available=True]}}
ray.io/v1 RayCluster:
  provisioning: {is: Initializing, status: {conditions: [HeadPodReady=True, RayClusterProvisioned=False]}}
  head only: {is: Running, status: {conditions: &up [HeadPodReady=True, RayClusterProvisioned=True, RayClusterSuspended=False]}}
  workers lost: {is: Initializing, reason: 1 of 3 workers, status: {state: ready, desiredWorkerReplicas: 3, readyWorkerReplicas: 1, conditions: *up}}
  head lost: {is: Degraded, status: {state: ready, conditions: [HeadPodReady=False, RayClusterProvisioned=True]}}
  suspending: {is: Suspended, goal: Suspended, spec: {suspend: true}, status: {state: ready, conditions: *up}}
  resume with lingering conditions: {is: Initializing, reason: resuming, spec: {suspend: false}, status: {conditions: [RayClusterSuspending=True, HeadPodReady=False, RayClusterProvisioned=True]}}
  resumed with the old state: {is: Running, status: {state: suspended, conditions: *up}}
  create is retried: {is: Initializing, reason: FailedCreateHeadPod, status: {conditions: [ReplicaFailure=True/FailedCreateHeadPod]}}
  stale but healthy: {is: Running, metadata: {generation: 3}, spec: {workerGroupSpecs: [{replicas: 9, maxReplicas: 2}, {replicas: 5, suspend: true}]}, status: &two {observedGeneration: 1, desiredWorkerReplicas: 2, readyWorkerReplicas: 2, conditions: *up}}
  stale after a scale-up: {is: Initializing, metadata: {generation: 2}, spec: {workerGroupSpecs: [{replicas: 2, numOfHosts: 2}]}, status: *two}
  release without conditions: {is: Running, status: {state: ready}}
ray.io/v1 RayJob:
  no status: {is: Initializing, goal: Completed}
  no job status: {is: Initializing, status: {jobDeploymentStatus: Initializing}}
  waiting: {is: Initializing, status: {jobDeploymentStatus: Waiting}}
  retrying: {is: Initializing, status: {jobDeploymentStatus: Retrying, jobStatus: FAILED}}
  running: {is: Running, status: {jobDeploymentStatus: Running}}
  suspending: {is: Suspended, goal: Suspended, spec: {suspend: true}, status: {jobDeploymentStatus: Suspending, jobStatus: RUNNING}}
  suspended: {is: Suspended, status: {jobDeploymentStatus: Suspended}}
  complete: {is: Completed, status: {jobDeploymentStatus: Complete, jobStatus: SUCCEEDED}}
  stopped: {is: Failed, reason: STOPPED, status: {jobDeploymentStatus: Complete, jobStatus: STOPPED}}
  deadline: {is: Failed, reason: DeadlineExceeded, status: {jobDeploymentStatus: Failed, jobStatus: RUNNING, reason: DeadlineExceeded}}
  invalid: {is: Failed, reason: ValidationFailed, status: {jobDeploymentStatus: ValidationFailed}}
  a value from the future: {is: Undefined, reason: Hibernating, status: {jobDeploymentStatus: Hibernating}}
serving.knative.dev/v1 Service:
  deploying: {is: Initializing, reason: RevisionMissing, status: {observedGeneration: 1, conditions: [Ready=Unknown/RevisionMissing]}}
  the same reason, false: {is: Failed, reason: RevisionMissing, status: {observedGeneration: 1, conditions: [Ready=False/RevisionMissing]}}
  ready: {is: Running, status: {observedGeneration: 1, conditions: [Ready=True]}}
  stale failure: {is: Initializing, metadata: {generation: 2}, status: {observedGeneration: 1, conditions: [Ready=False]}}
serving.kserve.io/v1beta1 InferenceService:
  deploying: {is: Initializing, status: {conditions: [Ready=Unknown, Stopped=False]}}
  start-up without Knative: {is: Initializing, reason: MinimumReplicasUnavailable, status: {modelStatus: {transitionStatus: InProgress}, conditions: [Ready=False/MinimumReplicasUnavailable]}}
  ready with a child's generation: {is: Running, metadata: {generation: 5}, status: {observedGeneration: 1, conditions: [Ready=True]}}
  stopped: {is: Suspended, goal: Suspended, metadata: {annotations: {serving.kserve.io/stop: "true"}}, status: {conditions: [Ready=False, Stopped=True]}}
  failed to load: {is: Failed, reason: "ModelLoadFailed: bad file", status: {modelStatus: {transitionStatus: BlockedByFailedLoad, lastFailureInfo: {reason: ModelLoadFailed, message: bad file}}}}
  invalid: {is: Failed, reason: InvalidSpec, status: {modelStatus: {transitionStatus: InvalidSpec}}}
  deadline: {is: Failed, status: {conditions: [Ready=False/ProgressDeadlineExceeded]}}
milvus.io/v1beta1 Milvus:
  empty phase: {is: Initializing, goal: Running, metadata: {generation: 3}, status: {status: ""}}
  pending: {is: Initializing, reason: Pending; EtcdReady=False, status: {status: Pending, conditions: [EtcdReady=False]}}
  healthy: {is: Running, status: {status: Healthy}}
  rolling: {is: Initializing, status: {status: Healthy, conditions: [MilvusUpdated=False]}}
  stale: {is: Initializing, metadata: {generation: 4}, status: {status: Healthy, observedGeneration: 3}}
  unhealthy: {is: Degraded, status: {status: Unhealthy}}
  stopped: {is: Suspended, goal: Suspended, spec: {components: {image: x, standalone: {replicas: 0}}}, status: {status: Stopped}}
  one component off: {is: Initializing, goal: Running, spec: {mode: cluster, components: {standalone: {replicas: 0}}}}
  deleting: {is: Terminating, status: {status: Deleting}}
nvidia.com/v1beta1 DynamoGraphDeployment:
  empty state: {is: Initializing, status: {state: ""}}
  initializing: {is: Initializing, status: {state: initializing}}
  pending: {is: Initializing, reason: some_resources, status: {state: pending, conditions: [Ready=False/some_resources_are_not_ready]}}
  successful: {is: Running, goal: Running, metadata: {generation: 2}, status: {state: successful}}
  stale: {is: Initializing, metadata: {generation: 2}, status: {state: successful, observedGeneration: 1}}
  failed: {is: Failed, status: {state: failed}}
apps.nvidia.com/v1alpha1 NIMService:
  pending: {is: Initializing, status: {state: Pending}}
  not ready: {is: Initializing, status: {state: NotReady, conditions: [Failed=False]}}
  borrowed state: {is: Initializing, reason: PVC-Created, status: {state: PVC-Created}}
  ready: {is: Running, status: {state: Ready}}
  failed: {is: Failed, reason: NoCache, status: {state: Failed, conditions: [Failed=True/NoCache]}}
  a write is retried: {is: Initializing, reason: DeploymentFailed, status: {state: Failed, conditions: [Failed=True/DeploymentFailed]}}
  its cache failed: {is: Failed, status: {state: Failed, conditions: [Failed=True/NIMCacheFailed]}}
spark.apache.org/v1beta1 SparkApplication:
  no status: {is: Initializing, goal: Completed}
  submitted: {is: Initializing, status: {currentState: {currentStateSummary: Submitted}}}
  restarting: {is: Initializing, status: {currentState: {currentStateSummary: ScheduledToRestart}, stateTransitionHistory: {"1": &failed {currentStateSummary: Failed, message: driver died}}}}
  driver requested: {is: Initializing, status: {currentState: {currentStateSummary: DriverRequested}}}
  driver started: {is: Initializing, status: {currentState: {currentStateSummary: DriverStarted}}}
  driver ready: {is: Initializing, status: {currentState: {currentStateSummary: DriverReady}}}
  few executors yet: {is: Initializing, status: {currentState: {currentStateSummary: InitializedBelowThresholdExecutors}}}
  healthy: {is: Running, status: {currentState: {currentStateSummary: RunningHealthy}}}
  partial: {is: Running, status: {currentState: {currentStateSummary: RunningWithPartialCapacity}}}
  executors lost: {is: Degraded, status: {currentState: {currentStateSummary: RunningWithBelowThresholdExecutors}}}
  succeeded: {is: Completed, status: {currentState: &succeeded {currentStateSummary: Succeeded}}}
  failed: {is: Failed, reason: driver died, status: {currentState: *failed}}
  not scheduled: {is: Failed, status: {currentState: {currentStateSummary: SchedulingFailure}}}
  evicted: {is: Failed, status: {currentState: {currentStateSummary: DriverEvicted}}}
  start timed out: {is: Failed, status: {currentState: {currentStateSummary: DriverStartTimedOut}}}
  ready timed out: {is: Failed, status: {currentState: {currentStateSummary: DriverReadyTimedOut}}}
  executors timed out: {is: Failed, status: {currentState: {currentStateSummary: ExecutorsStartTimedOut}}}
  released after a retry succeeded: {is: Completed, status: {currentState: &released {currentStateSummary: ResourceReleased}, stateTransitionHistory: {"9": *failed, "14": *succeeded, "15": *released}}}
  released after failure: {is: Failed, reason: driver died, status: {currentState: *released, stateTransitionHistory: {"9": *succeeded, "10": *failed, "11": *released}}}
  kept, then released: {is: Completed, status: {currentState: *released, stateTransitionHistory: {"1": *succeeded, "2": &kept {currentStateSummary: TerminatedWithoutReleaseResources}, "3": *released}}}
  kept after failure: {is: Failed, status: {currentState: *kept, stateTransitionHistory: {"1": *failed, "2": *kept}}}
  released without history: {is: Undefined, status: {currentState: *released}}
sparkoperator.k8s.io/v1beta2 SparkApplication:
  another operator's kind: {is: Undefined, status: {applicationState: {state: RUNNING}}}
grove.io/v1alpha1 PodCliqueSet:
  replicas copy the spec: {is: Initializing, reason: 0 of 3, spec: {replicas: 3}, status: {observedGeneration: 1, replicas: 3}}
  available: {is: Running, spec: {replicas: 3}, status: &available {observedGeneration: 1, availableReplicas: 3, updatedReplicas: 3}}
  stale: {is: Initializing, metadata: {generation: 2}, spec: {replicas: 3}, status: *available}
  not updated: {is: Initializing, spec: {replicas: 3}, status: {observedGeneration: 1, availableReplicas: 3, updatedReplicas: 2}}
  update open: {is: Initializing, spec: {replicas: 3}, status: {<<: *available, updateProgress: {updateStartedAt: x}}}
  update ended: {is: Running, spec: {replicas: 3}, status: {<<: *available, updateProgress: {updateEndedAt: x}}}
kubeflow.org/v1 PyTorchJob:
  created: {is: Initializing, goal: Completed, status: {conditions: [Created=True]}}
  running: {is: Running, status: {conditions: [Created=True, Running=True]}}
  restarting: {is: Degraded, status: {conditions: [Created=True, Restarting=True]}}
  succeeded: {is: Completed, status: {conditions: [Created=True, Running=False, Succeeded=True]}}
  suspended: {is: Suspended, goal: Suspended, spec: {runPolicy: {suspend: true}}}
  queued: {is: Suspended, goal: Completed, metadata: {labels: {kueue.x-k8s.io/queue-name: q}}, spec: {runPolicy: {suspend: true}}}
  resuming: {is: Initializing, reason: resuming, status: {conditions: [Suspended=True]}}
kubeflow.org/v2beta1 MPIJob:
  failed: {is: Failed, reason: BackoffLimitExceeded, status: {conditions: [Running=False, Failed=True/BackoffLimitExceeded]}}
kubeflow.org/v1 TFJob:
  succeeded: {is: Completed, goal: Completed, status: {conditions: [Succeeded=True]}}
trainer.kubeflow.org/v1alpha1 TrainJob:
  starting: {is: Initializing, goal: Completed, reason: 1 active, status: {jobsStatus: [{active: 1, ready: 0}]}}
  running: {is: Running, status: {jobsStatus: [{active: 1, ready: 1}]}}
  complete: {is: Completed, status: {conditions: [Complete=True]}}
  failed: {is: Failed, status: {conditions: [Failed=True/DeadlineExceeded]}}
  suspended: {is: Suspended, goal: Suspended, spec: {suspend: true}}
  resuming: {is: Initializing, status: {jobsStatus: [{succeeded: 1}], conditions: [Suspended=True]}}
batch.volcano.sh/v1alpha1 Job:
  pending: {is: Initializing, goal: Completed, status: {state: {phase: Pending}}}
  running: {is: Running, status: {state: {phase: Running}}}
  cleaning up: {is: Running, status: {state: {phase: Completing}}}
  completed: {is: Completed, status: {state: {phase: Completed}}}
  restarting: {is: Degraded, status: {state: {phase: Restarting}}}
  aborted: {is: Suspended, status: {state: {phase: Aborted}}}
  terminated: {is: Failed, reason: PodEvicted, status: {state: {phase: Terminated, reason: PodEvicted}}}
  a phase of a later release: {is: Undefined, status: {state: {phase: Migrating}}}
kueue.x-k8s.io/v1beta2 Workload:
  queued: {is: Initializing, goal: Completed, reason: no quota, metadata: {ownerReferences: [{kind: Job}]}, status: {conditions: [QuotaReserved=False/Pending/no quota]}}
  being checked: {is: Initializing, reason: admission checks, status: {conditions: [QuotaReserved=True]}}
  admitted with no owner: {is: Running, goal: Running, status: {conditions: [QuotaReserved=True, Admitted=True]}}
  pods starting: {is: Initializing, status: {conditions: [Admitted=True, PodsReady=False]}}
  preempted: {is: Degraded, reason: Preempted, status: {conditions: [Admitted=True, Evicted=True/Preempted]}}
  deactivated: {is: Suspended, goal: Suspended, spec: {active: false}}
  succeeded: {is: Completed, status: {conditions: [Admitted=True, Finished=True/Succeeded]}}
  failed: {is: Failed, status: {conditions: [Admitted=True, Finished=True/Failed]}}
kueue.x-k8s.io/v1beta2 ClusterQueue:
  active: {is: Running, goal: Running, spec: {stopPolicy: None}, status: {conditions: [Active=True]}}
  no flavor: {is: Initializing, reason: FlavorNotFound, status: {conditions: [Active=False/FlavorNotFound]}}
  stale: {is: Initializing, metadata: {generation: 2}, status: {conditions: [{type: Active, status: "True", observedGeneration: 1}]}}
kueue.x-k8s.io/v1beta2 LocalQueue:
  held: {is: Suspended, goal: Suspended, spec: {stopPolicy: Hold}, status: {conditions: [Active=False/Stopped]}}
kueue.x-k8s.io/v1beta2 AdmissionCheck:
  active: {is: Running, status: {conditions: [Active=True]}}
  inactive: {is: Initializing, reason: BadConfig, status: {conditions: [Active=False/BadConfig]}}
kueue.x-k8s.io/v1beta2 Cohort:
  nothing to wait for: {is: Running, status: {fairSharing: {weightedShare: 0}}}
argoproj.io/v1alpha1 Rollout:
  healthy: {is: Running, goal: Running, status: {phase: Healthy, observedGeneration: "1"}}
  stale: {is: Initializing, metadata: {generation: 2}, status: {phase: Healthy, observedGeneration: "1"}}
  progressing: {is: Initializing, reason: more replicas, status: {phase: Progressing, message: more replicas need to be updated}}
  at a pause step: {is: Suspended, goal: Running, status: {phase: Paused, controllerPause: true, pauseConditions: [{reason: CanaryPauseStep}]}}
  promoted: {is: Initializing, status: {phase: Paused, controllerPause: true}}
  paused by hand: {is: Suspended, goal: Suspended, spec: {paused: true}}
  its Service is yet to come: {is: Initializing, status: {phase: Degraded, conditions: [InvalidSpec=True]}}
  aborted: {is: Failed, reason: RolloutAborted, status: {phase: Degraded, message: RolloutAborted}}
apps.kruise.io/v1alpha1 CloneSet:
  available: {is: Running, goal: Running, spec: {replicas: 2}, status: {replicas: 2, availableReplicas: 2, updatedReplicas: 2}}
  stale: {is: Initializing, metadata: {generation: 2}, status: {observedGeneration: 1, replicas: 1, availableReplicas: 1, updatedReplicas: 1}}
  updating: {is: Initializing, reason: 1 of 2 updated, spec: {replicas: 2}, status: {replicas: 2, availableReplicas: 2, updatedReplicas: 1, expectedUpdatedReplicas: 2}}
  surge pods not ready: {is: Initializing, status: {replicas: 2, availableReplicas: 1, updatedReplicas: 1, expectedUpdatedReplicas: 1}}
  at its partition: {is: Running, spec: {replicas: 2, updateStrategy: {partition: 50%}}, status: {replicas: 2, availableReplicas: 2, updatedReplicas: 1, expectedUpdatedReplicas: 1}}
  all held back: {is: Running, spec: {replicas: 2, updateStrategy: {partition: 2}}, status: {replicas: 2, availableReplicas: 2}}
  refused: {is: Initializing, reason: quota, status: {replicas: 1, updatedReplicas: 1, conditions: [FailedScale=True//quota]}}
apps.nvidia.com/v1alpha1 NIMCache:
  has a claim: {is: Initializing, goal: Completed, reason: PVC-Created, status: {state: PVC-Created}}
  caching: {is: Running, status: {state: InProgress}}
  cached: {is: Completed, status: {state: Ready}}
  failed: {is: Failed, reason: JobFailed, status: {state: Failed, conditions: [NIM_CACHE_JOB_COMPLETED=False/JobFailed]}}
grove.io/v1alpha1 PodClique:
  defaulted status: {is: Initializing, goal: Running, spec: {replicas: 0}, status: {readyReplicas: 0}}
  gated: {is: Initializing, reason: 2 gated, spec: {replicas: 2}, status: {observedGeneration: 1, scheduleGatedReplicas: 2}}
  updating: {is: Initializing, reason: updating, status: {observedGeneration: 1, readyReplicas: 1, updatedReplicas: 1, updateProgress: {podTemplateHash: a}}}
  ready: {is: Running, status: {observedGeneration: 1, readyReplicas: 1, updatedReplicas: 1}}
scheduler.grove.io/v1alpha1 PodGang:
  pods are being made: {is: Initializing, goal: Running, reason: PodsPending, status: {conditions: [Initialized=False/PodsPending]}}
  running: {is: Running, status: {phase: Running}}
  running and not ready: {is: Initializing, status: {phase: Running, conditions: [Ready=False]}}
  under the default scheduler: {is: Running, status: {phase: Pending, conditions: [Initialized=True]}}
  initialized and not scheduled: {is: Initializing, reason: NoRoom, status: {phase: Pending, conditions: [Initialized=True, Scheduled=False/NoRoom]}}
  scheduled and not ready: {is: Initializing, status: {conditions: [Initialized=True, Scheduled=True, Ready=False]}}
  starting: {is: Initializing, status: {phase: Starting, conditions: [Initialized=True]}}
  unhealthy: {is: Degraded, status: {phase: Running, conditions: [Unhealthy=True]}}
agents.x-k8s.io/v1beta1 Sandbox:
  suspended, with no rules: {is: Suspended, goal: Running, status: {conditions: [Suspended=True, Ready=False]}}
  resumed: {is: Running, status: {conditions: [Suspended=False, Ready=True]}}
  suspended before the latest spec: {is: Initializing, metadata: {generation: 2}, status: {conditions: [{type: Suspended, status: "True", observedGeneration: 1}]}}
