# Spillway beside an application, as a native sidecar (Kubernetes 1.29 or later).
# Replace both images. A StatefulSet gives each pod its own volume back.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shop
spec:
  serviceName: shop
  replicas: 1
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      # The application stops first, and the broker has what is left of this.
      terminationGracePeriodSeconds: 60
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: spillway
          image: spillway:local
          # This makes it a sidecar: it starts before the application and stops after it.
          restartPolicy: Always
          # Only the probe can be reached from outside the pod.
          args: [serve, "--probe=:9161", --memory-limit=256MiB, --disk-limit=9GiB, --log-format=json]
          ports:
            - {name: probe, containerPort: 9161}
          # The application waits for this. Recovery may take up to five minutes.
          startupProbe:
            httpGet: {path: /readyz, port: probe}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: probe}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: probe}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 384Mi}
            limits: {memory: 384Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: messages, mountPath: /var/lib/spillway}
      containers:
        - name: shop
          image: shop:local
          env:
            - {name: SPILLWAY_URL, value: "spillway://127.0.0.1:7420"}
  volumeClaimTemplates:
    - metadata:
        name: messages
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
