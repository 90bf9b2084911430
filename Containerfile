# Built by `make image`, which first puts the static binary and the CA roots into dist/.
FROM scratch

LABEL org.opencontainers.image.title="azbind" \
      org.opencontainers.image.description="Gives Kubernetes workloads their Azure identities" \
      org.opencontainers.image.licenses="Apache-2.0"

COPY --chmod=644 LICENSE /LICENSE
COPY --chmod=644 dist/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --chmod=755 dist/azbind-operator /azbind-operator

USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/azbind-operator"]
