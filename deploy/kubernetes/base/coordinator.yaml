# The name stands for every coordinator, and workers and clients ask each which one leads.
# So a failover waits for no probe and no change of endpoints.
apiVersion: v1
kind: Service
metadata:
  name: lockstep-coordinator
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: coordinator}
  ports:
    - {name: control, port: 7480}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lockstep-coordinator
spec:
  # A second one would lead a cluster of its own. For a standby, use ../failover.
  replicas: 1
  serviceName: lockstep-coordinator
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/component: coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/component: coordinator}
    spec:
      # Each flag has a LOCKSTEP_* variable, and a Service's links are variables with its name.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coordinator
          image: lockstep
          command: [coord, serve]
          args:
            - --listen=0.0.0.0:7480
            - --dir=/var/lib/lockstep
            # Plain HTTP, so only for `kubectl port-forward`.
            - --http=127.0.0.1:7481
            - --log-format=json
          env:
            - name: LOCKSTEP_TOKEN
              valueFrom:
                secretKeyRef: {name: lockstep, key: token}
            # For `kubectl exec ... coord status`.
            - {name: LOCKSTEP_ADDR, value: lockstep-coordinator}
          ports:
            - {name: control, containerPort: 7480}
          # These ask after the process. Asking for the leader would keep a standby unready, and stall a rollout.
          startupProbe:
            grpc: {port: 7480}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            grpc: {port: 7480}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/lockstep}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
