# For the chart kedacore/keda. Its pod has no client id of its own, so it gets no guard label.
podIdentity:
  azureWorkload:
    enabled: true
