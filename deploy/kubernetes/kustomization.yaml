# Needs the Secret `vm-scheduler`, and your own Redis and RabbitMQ: see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: vm-scheduler
resources:
  - conductor.yaml
  - worker.yaml
images:
  # Set newName to where you pushed the image.
  - name: vm-scheduler
    newTag: 0.2.0
