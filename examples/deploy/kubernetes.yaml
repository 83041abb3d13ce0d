# The gateway and the app in one pod, for Kubernetes 1.29 or later.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      # The preStop pause, the upstream timeout of 60s, ten seconds more, and time for the app to stop.
      terminationGracePeriodSeconds: 90
      # A container listed here with restartPolicy Always starts first and stops last.
      # That must be the app, so that it serves until the gateway has drained.
      initContainers:
        - name: app
          image: shop:1 # It listens on 127.0.0.1:3000, where only the gateway reaches it.
          restartPolicy: Always
          readinessProbe:
            httpGet: { path: /health, port: 8080 } # The app's own endpoint, through the gateway.
      containers:
        - name: gateway
          image: retrysafe:0.1.0
          args: [gateway, --upstream, "http://127.0.0.1:3000", --admin-host, 0.0.0.0, --admin-port, "8090"]
          env:
            - name: RETRYSAFE_STORE
              valueFrom: { secretKeyRef: { name: retrysafe, key: store } }
            - name: RETRYSAFE_CONSOLE_TOKEN
              valueFrom: { secretKeyRef: { name: retrysafe, key: console-token } }
            # Add this key to the secret once every instance of the app writes receipts.
            - name: RETRYSAFE_RECEIPTS
              valueFrom: { secretKeyRef: { name: retrysafe, key: receipts, optional: true } }
          readinessProbe:
            httpGet: { path: /readyz, port: 8090 }
          livenessProbe:
            httpGet: { path: /healthz, port: 8090 }
            initialDelaySeconds: 30
          lifecycle:
            # Requests still arrive while the pod is being taken out of the Service.
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: { app: shop }
  ports:
    - { port: 80, targetPort: 8080 }
