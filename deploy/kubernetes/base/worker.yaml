apiVersion: apps/v1
kind: Deployment
metadata:
  name: lockstep-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
      annotations:
        # Its volumes are only a cache, so they need not keep a node alive.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      # Each flag has a LOCKSTEP_* variable, and a Service's links are variables with its name.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # On SIGTERM a worker leaves between two steps. The last one saves a checkpoint first, and may take 25 s.
      terminationGracePeriodSeconds: 30
      tolerations:
        - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
        - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
        # A worker on a vanished node is replaced after this long, and not after five minutes.
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
      # No step is lost while one worker of a ring lives, so keep them off one node.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: worker}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: lockstep
          command: [worker]
          args:
            - --join=lockstep-coordinator
            - --listen=0.0.0.0:7490
            - --log-format=json
          env:
            - name: LOCKSTEP_TOKEN
              valueFrom:
                secretKeyRef: {name: lockstep, key: token}
            - name: LOCKSTEP_THREADS
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
            - {name: LOCKSTEP_CACHE, value: /var/cache/lockstep}
            - {name: LOCKSTEP_CACHE_LIMIT, value: 8GB}
          ports:
            - {name: ring, containerPort: 7490}
          startupProbe:
            grpc: {port: 7490}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            grpc: {port: 7490}
            timeoutSeconds: 5
          # No limit on the processor: a ring is as slow as its most throttled worker.
          resources:
            requests: {cpu: "2", memory: 4Gi, ephemeral-storage: 10Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/lockstep}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
