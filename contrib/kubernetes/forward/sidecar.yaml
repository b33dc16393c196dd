apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pprof-exporter
spec:
  template:
    spec:
      containers:
        - name: forward
          image: pprof_exporter
          command: [pprof_forward]
          args:
            - --from.bearer-token-file=/etc/pprof_exporter/token
            - --to-parca=http://parca.parca.svc:7070
            - --state-dir=/state
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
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
      volumes:
        - name: state
          emptyDir: {}
