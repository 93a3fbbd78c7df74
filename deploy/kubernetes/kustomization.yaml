# Needs a PostgreSQL database and a Secret called orchestrator: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - daemon.yaml
  - worker.yaml
images:
  - name: orchestrator
    newName: registry.example.com/orchestrator
    newTag: latest
