# Three replicas on a Redis and a PostgreSQL of yours. docs/fleet.md makes the ConfigMap and
# the Secret. Validated, but never started.

apiVersion: apps/v1
kind: Deployment
metadata:
  name: backstay
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: backstay}
  template:
    metadata:
      labels: {app: backstay}
    spec:
      terminationGracePeriodSeconds: 920  # drain_delay and drain, and 10 s more
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: backstay}
      containers:
        - name: backstay
          image: backstay:0.2.0  # build it, push it, and name it here
          ports:
            - {name: http, containerPort: 8787}
            - {name: admin, containerPort: 8788}
          envFrom:
            - secretRef: {name: backstay}
          volumeMounts:
            - {name: config, mountPath: /etc/backstay, readOnly: true}
            - {name: state, mountPath: /var/lib/backstay}  # for history, if POSTGRES_URL is not set
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}  # over limits.buffered
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: config
          configMap: {name: backstay}
        - name: state
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: backstay
spec:
  selector: {app: backstay}
  ports:
    - {name: http, port: 8787, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: backstay-admin
spec:
  selector: {app: backstay}
  ports:
    - {name: admin, port: 8788, targetPort: admin}
---
apiVersion: v1
kind: Service
metadata:
  name: backstay-pods  # how prometheus.kubernetes.yml finds each replica
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: backstay}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: backstay
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: backstay}
