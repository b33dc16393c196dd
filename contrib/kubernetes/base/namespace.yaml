apiVersion: v1
kind: Namespace
metadata:
  name: pprof-exporter
  labels:
    pod-security.kubernetes.io/enforce: privileged # for hostPID and the capabilities
