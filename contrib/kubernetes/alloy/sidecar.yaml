apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pprof-exporter
spec:
  template:
    spec:
      containers:
        - name: alloy
          image: grafana/alloy:v1.18.0
          args: [run, --disable-reporting, --storage.path=/state, /etc/alloy/config.alloy]
          env:
            - name: PYROSCOPE_URL
              value: http://pyroscope.pyroscope.svc:4040
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 64640 # with hostPID, it must be nobody else's on the node
            runAsGroup: 64640
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: token, mountPath: /etc/pprof_exporter, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: alloy, mountPath: /etc/alloy, readOnly: true}
      volumes:
        - name: state
          emptyDir: {}
        - name: alloy
          configMap:
            name: pprof-exporter-alloy
