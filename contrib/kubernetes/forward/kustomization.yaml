# Feeds Parca, through a pprof_forward beside each exporter.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - path: sidecar.yaml
replacements: # the sidecar runs the exporter's image
  - source:
      kind: DaemonSet
      fieldPath: spec.template.spec.containers.[name=exporter].image
    targets:
      - select:
          kind: DaemonSet
        fieldPaths: ["spec.template.spec.containers.[name=forward].image"]
