# Further room for runs. A worker has no probe: the others take over from one that stalls.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orchestrator-worker
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: orchestrator
      app.kubernetes.io/component: worker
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
          args: [worker]
          envFrom:
            - secretRef:
                name: orchestrator
          env:
            # Agents call back to the pod that called them.
            - name: ORCHESTRATOR_CALLBACK_HOST
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            # Required, since a pod's own store would go with the pod.
            - name: ORCHESTRATOR_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: orchestrator, key: ORCHESTRATOR_DATABASE_URL}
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
