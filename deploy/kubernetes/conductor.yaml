apiVersion: apps/v1
kind: Deployment
metadata:
  name: conductor
spec:
  replicas: 2
  selector:
    matchLabels: {app: conductor}
  template:
    metadata:
      labels: {app: conductor}
    spec:
      automountServiceAccountToken: false
      # A Service named scheduler-something would otherwise add SCHEDULER_ variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: conductor}
      containers:
        - name: conductor
          image: vm-scheduler
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          command: [conductor, serve, --host, 0.0.0.0, --port, "8642"]
          env:
            - name: SCHEDULER_REDIS_URL
              valueFrom:
                secretKeyRef: {name: vm-scheduler, key: redis_url}
            - name: SCHEDULER_BROKER_URL
              valueFrom:
                secretKeyRef: {name: vm-scheduler, key: broker_url}
            - name: SCHEDULER_TOKENS
              valueFrom:
                secretKeyRef: {name: vm-scheduler, key: tokens}
          ports:
            - {name: http, containerPort: 8642}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          # A new pod must reach both servers, so a rollout with a wrong URL stops. After that it
          # stays in service: with the broker down it still takes requests and heartbeats.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Keep serving until every node has stopped sending traffic here.
            preStop:
              exec: {command: [sleep, "5"]}
---
apiVersion: v1
kind: Service
metadata:
  name: conductor
spec:
  selector: {app: conductor}
  ports:
    - {name: http, port: 8642}
---
# Resolves to every pod, ready or not, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: conductor-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: conductor}
  ports:
    - {name: http, port: 8642}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: conductor
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: conductor}
