# Three workers, and a server of Flight SQL and PostgreSQL's protocol. Put your image in place of nearside:local.
# The secret nearside-env holds NEARSIDE_TOKEN and the AWS_* variables. The secret nearside-tls holds
# ca.crt, tls.key, and as tls.crt a certificate for the names nearside and nearside-workers.
apiVersion: v1
kind: Service
metadata: { name: nearside-workers }
spec:
  clusterIP: None # The name resolves to every worker that is ready.
  selector: { app: nearside-worker }
  ports: [{ name: worker, port: 7412 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: nearside-worker }
spec:
  serviceName: nearside-workers
  replicas: 3
  podManagementPolicy: Parallel
  selector: { matchLabels: { app: nearside-worker } }
  template:
    metadata: { labels: { app: nearside-worker } }
    spec:
      terminationGracePeriodSeconds: 70
      securityContext: { runAsNonRoot: true, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: worker
          image: nearside:local
          args:
            - worker
            - --listen=0.0.0.0:7412
            - --cache-dir=/cache
            - --cache-size=90GiB
            - --memory-limit=12GiB
            - --spool-dir=/tmp/spool
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --tls-ca=/tls/ca.crt
          env:
            # A pod keeps its name and its volume, and so its row groups, when its address changes.
            - name: NEARSIDE_WORKER_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          envFrom: [{ secretRef: { name: nearside-env } }]
          resources: { requests: { memory: 16Gi } }
          readinessProbe: { tcpSocket: { port: 7412 } }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: cache, mountPath: /cache }
            - { name: spill, mountPath: /tmp }
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        - { name: spill, emptyDir: {} }
        - { name: tls, secret: { secretName: nearside-tls } }
  volumeClaimTemplates:
    - metadata: { name: cache }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 100Gi } } }
---
apiVersion: v1
kind: Service
metadata: { name: nearside }
spec:
  selector: { app: nearside }
  ports: [{ name: flight-sql, port: 7410 }, { name: postgres, port: 7432 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: nearside }
spec:
  selector: { matchLabels: { app: nearside } }
  template:
    metadata: { labels: { app: nearside } }
    spec:
      terminationGracePeriodSeconds: 70
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: server
          image: nearside:local
          args:
            - serve
            - --listen=0.0.0.0:7410
            - --postgres-listen=0.0.0.0:7432
            - --data=s3://sales/lake/
            - --workers=nearside-workers:7412
            - --cache-dir=/state/cache
            - --catalog=/state/catalog.json
            - --memory-limit=6GiB
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --tls-ca=/tls/ca.crt
          envFrom: [{ secretRef: { name: nearside-env } }]
          resources: { requests: { memory: 8Gi } }
          readinessProbe: { tcpSocket: { port: 7410 } }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: state, mountPath: /state }
            - { name: spill, mountPath: /tmp }
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        # The token can only read. If you add --users who define tables, make this a persistent volume.
        - { name: state, emptyDir: {} }
        - { name: spill, emptyDir: {} }
        - { name: tls, secret: { secretName: nearside-tls } }
