# kubectl create secret generic icepatrol --from-literal=owner-url=postgres://... --from-literal=worker-url=postgres://...
# kubectl apply -k deploy/kubernetes
#
# Catalog secrets go in the optional secret icepatrol-catalogs; an option names one as file:KEY.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [migrate.yaml, worker.yaml, scaler.yaml]
images:
  # Set newName and newTag to where you pushed the image.
  - name: icepatrol
    newTag: 0.1.0
