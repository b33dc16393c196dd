apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pprof-exporter
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pprof-exporter
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pprof-exporter
    spec:
      hostPID: true # which also shows it the kubelet's log directories, for the names of pods
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      securityContext:
        fsGroup: 64640 # a sidecar may read the token; pprof_debuginfo may not
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: exporter
          image: pprof_exporter
          args:
            - --web.listen-address=:6464
            - --web.bearer-token-file=/etc/pprof_exporter/token
            - --label=node=$(NODE_NAME)
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: http
              containerPort: 6464
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 5
            periodSeconds: 30
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 1Gi} # --memory.limit, and pprof_debuginfo's own
          securityContext:
            runAsUser: 0 # Kubernetes gives capabilities to no other user
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - CHECKPOINT_RESTORE
                - SYSLOG
                - IPC_LOCK
                # The daemon drops these once attached, unless the kernel goes on needing one.
                - SETUID
                - SETGID
                - SYS_ADMIN
                - SYS_RESOURCE
            # The default profiles keep a container from reading processes outside it.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - {name: token, mountPath: /etc/pprof_exporter, readOnly: true}
      volumes:
        - name: token
          secret:
            secretName: pprof-exporter-token
            defaultMode: 288 # 0440
