# The API, the web page and the schedules. Daemons run evals too.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orchestrator-daemon
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: orchestrator
      app.kubernetes.io/component: daemon
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      # Or the Service would set ORCHESTRATOR_PORT to a tcp:// address.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: orchestrator
          image: orchestrator
          args: [serve]
          envFrom:
            - secretRef:
                name: orchestrator
          env:
            # Agents call back to the pod that called them.
            - name: ORCHESTRATOR_CALLBACK_HOST
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            # Required, since a pod's own store and token would go with the pod.
            - name: ORCHESTRATOR_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: orchestrator, key: ORCHESTRATOR_DATABASE_URL}
            - name: ORCHESTRATOR_TOKEN
              valueFrom:
                secretKeyRef: {name: orchestrator, key: ORCHESTRATOR_TOKEN}
          ports:
            - name: http
              containerPort: 8787
          # Migrations run before the port answers.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 120
          # Not /readyz: a restart does not bring the database back.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 250m
              memory: 512Mi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: data
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: orchestrator
spec:
  selector:
    app.kubernetes.io/name: orchestrator
    app.kubernetes.io/component: daemon
  ports:
    - name: http
      port: 8787
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: orchestrator-daemon
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: orchestrator
      app.kubernetes.io/component: daemon
