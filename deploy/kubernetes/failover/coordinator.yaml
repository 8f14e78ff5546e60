apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lockstep-coordinator
spec:
  replicas: 2
  volumeClaimTemplates: []
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: lockstep, app.kubernetes.io/component: coordinator}
      containers:
        - name: coordinator
          envFrom:
            - secretRef: {name: lockstep-services}
          env:
            # Named one by one so that no pod starts without them, and falls back on an etcd or a store of its own.
            - name: LOCKSTEP_ETCD
              valueFrom:
                secretKeyRef: {name: lockstep-services, key: LOCKSTEP_ETCD}
            - name: LOCKSTEP_STORE
              valueFrom:
                secretKeyRef: {name: lockstep-services, key: LOCKSTEP_STORE}
            - {name: LOCKSTEP_ETCD_CA, value: /etc/lockstep/etcd/ca.crt}
          volumeMounts:
            - {name: etcd-tls, mountPath: /etc/lockstep/etcd, readOnly: true}
      volumes:
        - {name: state, emptyDir: {}}
        - name: etcd-tls
          secret: {secretName: lockstep-etcd-tls, defaultMode: 0440}
