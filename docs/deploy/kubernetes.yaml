# Three workers and a Flight SQL server. The secret nearside-env holds NEARSIDE_TOKEN and the AWS_*
# variables. The secret nearside-tls holds ca.crt, and a certificate for nearside and nearside-workers.
apiVersion: v1
kind: Service
metadata: { name: nearside-workers }
spec:
  clusterIP: None # The name resolves to every worker that is ready.
  selector: { app: nearside-worker }
  ports: [{ port: 7412 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: nearside-worker }
spec:
  serviceName: nearside-workers
  replicas: 3
  selector: { matchLabels: { app: nearside-worker } }
  template:
    metadata: { labels: { app: nearside-worker } }
    spec:
      terminationGracePeriodSeconds: 70
      containers:
        - name: worker
          image: nearside
          args:
            - worker
            - --listen=0.0.0.0:7412
            - --cache-dir=/cache
            - --cache-size=90GiB
            - --memory-limit=12GiB
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --tls-ca=/tls/ca.crt
          env:
            # A pod keeps its name and its volume, and so its row groups, when its address changes.
            - name: NEARSIDE_WORKER_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
          envFrom: [{ secretRef: { name: nearside-env } }]
          readinessProbe: { tcpSocket: { port: 7412 } }
          # For RDMA, which also needs the adapter from your cluster's device plugin, and with TLS --transport rdma.
          securityContext: { capabilities: { add: [IPC_LOCK] } }
          volumeMounts:
            - { name: cache, mountPath: /cache }
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes: [{ name: tls, secret: { secretName: nearside-tls } }]
  volumeClaimTemplates:
    - metadata: { name: cache }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 100Gi } } }
---
apiVersion: v1
kind: Service
metadata: { name: nearside }
spec:
  selector: { app: nearside }
  ports: [{ port: 7410 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: nearside }
spec:
  selector: { matchLabels: { app: nearside } }
  template:
    metadata: { labels: { app: nearside } }
    spec:
      containers:
        - name: server
          image: nearside
          args:
            - serve
            - --listen=0.0.0.0:7410
            - --data=s3://sales/lake/
            - --workers=nearside-workers:7412
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --tls-ca=/tls/ca.crt
          envFrom: [{ secretRef: { name: nearside-env } }]
          volumeMounts: [{ name: tls, mountPath: /tls, readOnly: true }]
      volumes: [{ name: tls, secret: { secretName: nearside-tls } }]
