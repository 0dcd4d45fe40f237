apiVersion: apps/v1
kind: Deployment
metadata:
  name: brine
spec:
  # There is no count of replicas, so that applying this again does not undo the autoscaler's.
  strategy:
    # A new pod could wait for ever for a spare GPU, so an old one leaves first.
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8002"
        prometheus.io/path: /metrics
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      # BRINE_GRACE_PERIOD, then 40 s to empty the queues, then Brine's 10 s for slow clients.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: brine
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: brine
          image: brine
          env:
            - name: BRINE_GRACE_PERIOD
              value: "10"
            # Probes and scrapes go here, so they need no change for keys or TLS.
            - name: BRINE_METRICS_PORT
              value: "8002"
            - name: BRINE_LOG_FORMAT
              value: json
          ports:
            - name: http
              containerPort: 8000
            - name: grpc
              containerPort: 8001
            - name: metrics
              containerPort: 8002
          # Ten minutes to load the models.
          startupProbe:
            httpGet:
              path: /v2/health/ready
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet:
              path: /v2/health/ready
              port: metrics
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet:
              path: /v2/health/live
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests:
              cpu: "2"
              memory: 8Gi
            limits:
              memory: 8Gi
              nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: models
              mountPath: /models
              readOnly: true
            - name: driver-cache
              mountPath: /tmp
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: brine-models
            readOnly: true
        - name: driver-cache
          emptyDir: {}
