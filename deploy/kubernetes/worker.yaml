apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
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
            matchLabels: {app: worker}
      containers:
        - name: worker
          image: vm-scheduler
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          command: [scheduler-worker, --metrics-host, 0.0.0.0, --metrics-port, "8643"]
          env:
            - name: SCHEDULER_REDIS_URL
              valueFrom:
                secretKeyRef: {name: vm-scheduler, key: redis_url}
            - name: SCHEDULER_BROKER_URL
              valueFrom:
                secretKeyRef: {name: vm-scheduler, key: broker_url}
          ports:
            - {name: http, containerPort: 8643}
          resources:
            requests: {cpu: "1", memory: 512Mi}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          # Not /readyz: a worker reconnects by itself, and a restart brings no server back.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
---
# Resolves to every pod, ready or not, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: worker-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: worker}
  ports:
    - {name: http, port: 8643}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: worker}
---
# One worker for every 500 requests that wait for one. Those that wait for room do not count, as
# more workers would not help them. The metric comes through an adapter: see docs/deploying.md.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: External
      external:
        metric:
          name: scheduler_queued_requests
          selector:
            matchLabels: {cell: default}
        target: {type: AverageValue, averageValue: "500"}
