# For the chart jenkins/jenkins-operator. All but the backup volume is from `azbind pod-spec jenkins`.
jenkins:
  name: jenkins
  namespace: jenkins
  volumes:
    # The chart's default, which this list replaces.
    - name: backup
      persistentVolumeClaim: {claimName: jenkins-backup}
    - name: azbind-token
      projected:
        defaultMode: 420
        sources:
          - serviceAccountToken:
              audience: api://AzureADTokenExchange
              expirationSeconds: 3600
              path: token
  volumeMounts:
    - name: azbind-token
      mountPath: /var/run/secrets/azbind
      readOnly: true
  env:
    - name: AZURE_CLIENT_ID
      valueFrom:
        configMapKeyRef: {name: jenkins-azure, key: AZURE_CLIENT_ID}
    - name: AZURE_TENANT_ID
      valueFrom:
        configMapKeyRef: {name: jenkins-azure, key: AZURE_TENANT_ID}
    - name: AZURE_AUTHORITY_HOST
      valueFrom:
        configMapKeyRef: {name: jenkins-azure, key: AZURE_AUTHORITY_HOST}
    - name: AZURE_FEDERATED_TOKEN_FILE
      value: /var/run/secrets/azbind/token
