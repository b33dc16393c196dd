# For ../kubernetes/alloy: Kustomize reads a file only through a kustomization in its directory.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: pprof-exporter-alloy
    files: [config.alloy=alloy-services.alloy]
