# It needs a secret first:
#   kubectl create secret generic beliefstream \
#     --from-literal=SERVICE_PASSWORD=... --from-literal=DASHBOARD_TOKEN="$(openssl rand -hex 24)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: beliefstream
data:
  beliefstream.yaml: |
    broker: mqtt://beliefstream:${SERVICE_PASSWORD}@mosquitto:1883
    store: /data/beliefstream.db
    dashboard:
      address: 0.0.0.0:8765
      token: ${DASHBOARD_TOKEN}
    estimators:
      door:
        kind: posterior
        topic: doors/{entity}
        evidence: latest
        states: [open, shut]
        inputs:
          gap:
            gaussian:
              open: {mean: 60, sd: 25}
              shut: {mean: 1, sd: 2}
---
apiVersion: v1
kind: Service
metadata:
  name: beliefstream
  labels: {app.kubernetes.io/name: beliefstream}
spec:
  clusterIP: None
  # The dashboard and the metrics are most wanted while the broker is away.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: beliefstream}
  ports:
    - {name: http, port: 8765, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: beliefstream
spec:
  # One store has one writer. To grow, split the topics over several StatefulSets, each with its own `instance`.
  replicas: 1
  # With the default policy, a pod that a bad config keeps unready is never replaced by the mended one.
  podManagementPolicy: Parallel
  serviceName: beliefstream
  selector:
    matchLabels: {app.kubernetes.io/name: beliefstream}
  template:
    metadata:
      labels: {app.kubernetes.io/name: beliefstream}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: beliefstream
          # Build deploy/Dockerfile, push it to your registry and name it here.
          image: registry.example.org/beliefstream:0.1.0
          envFrom:
            - secretRef: {name: beliefstream}
          ports:
            - {name: http, containerPort: 8765}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/beliefstream, readOnly: true}
            - {name: store, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: beliefstream}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
