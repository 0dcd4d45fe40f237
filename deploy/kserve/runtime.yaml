apiVersion: serving.kserve.io/v1alpha1
kind: ClusterServingRuntime
metadata:
  name: brine
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  # A service must name this runtime, so installing it moves no existing model.
  supportedModelFormats:
    - name: pytorch
      autoSelect: false
    - name: huggingface
      autoSelect: false
  protocolVersions: [v2, v1]
  # For the driver's and Brine's kernel caches, as the root is read-only.
  volumes:
    - name: kernel-cache
      emptyDir: {}
  containers:
    - name: kserve-container
      image: brine
      args: [serve, "{{.Name}}=/mnt/models"]
      env:
        - name: BRINE_HTTP_PORT
          value: "8080"
        - name: BRINE_GRACE_PERIOD
          value: "10"
      ports:
        - containerPort: 8080
          protocol: TCP
      volumeMounts:
        - name: kernel-cache
          mountPath: /tmp
      # KServe's own probe only connects, and Brine listens before it has loaded the model.
      readinessProbe:
        httpGet:
          path: /v2/health/ready
          port: 8080
        periodSeconds: 3
        timeoutSeconds: 3
      resources:
        requests:
          cpu: "1"
          memory: 4Gi
        limits:
          cpu: "2"
          memory: 4Gi
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
