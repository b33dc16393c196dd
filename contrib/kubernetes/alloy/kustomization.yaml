# Feeds Pyroscope, through an Alloy beside each exporter.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pprof-exporter
resources: [../base, ../../scrapers]
patches:
  - path: sidecar.yaml
