# The exporter on every node. First: (umask 077; openssl rand -hex 32 >token)
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pprof-exporter
resources: [namespace.yaml, daemonset.yaml]
secretGenerator:
  - name: pprof-exporter-token
    files: [token]
images:
  - name: pprof_exporter
    newName: registry.example/pprof_exporter # where you have pushed contrib/Containerfile's image
    newTag: latest
