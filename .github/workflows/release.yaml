# On a tag such as v0.1.0, publishes for the repository OWNER/NAME:
#   the image    ghcr.io/OWNER/NAME:0.1.0
#   the charts   oci://ghcr.io/OWNER/NAME/charts/azbind and .../azbind-crds
#   the CLI      as files of the GitHub release
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, platform: linux-amd64}
          - {runner: ubuntu-24.04-arm, platform: linux-arm64}
          - {runner: macos-14, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check the tag, and install Rust
        run: |
          field() { sed -n "s/^$1 = \"\(.*\)\"/\1/p" Cargo.toml; }
          if [ "$GITHUB_REF_NAME" != "v$(field version)" ]; then
            echo "::error::the tag must be v$(field version), as in Cargo.toml"
            exit 1
          fi
          rustup toolchain install "$(field rust-version)" --profile minimal
          rustup default "$(field rust-version)"
          mkdir -p dist out
      - name: Build the image and the CLI
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq && sudo apt-get install -y -qq buildah
          make image RELEASE_BINS='azbind-operator azbind' \
            IMAGE_FLAGS="--label org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          mv dist/azbind-image.tar "out/image-$PLATFORM.tar"
      - name: Build the CLI
        if: runner.os == 'macOS'
        run: cargo build --locked --release --bin azbind && cp target/release/azbind dist/
      - name: Pack the CLI
        run: tar -czf "out/azbind-$PLATFORM.tar.gz" LICENSE -C dist azbind
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: out

  publish:
    needs: [ci, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Publish the image
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}"
          echo "REPOSITORY=$image" >>"$GITHUB_ENV"
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          buildah manifest create platforms
          for archive in dist/image-*.tar; do
            buildah manifest add platforms "docker-archive:$archive"
          done
          buildah manifest push --all platforms "docker://$image:${GITHUB_REF_NAME#v}"
      - name: Publish the charts
        run: |
          sed -i "s|repository: localhost/azbind|repository: $REPOSITORY|" config/charts/azbind/values.yaml
          helm registry login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          helm package config/charts/* --destination charts
          for chart in charts/*.tgz; do
            helm push "$chart" "oci://$REPOSITORY/charts"
          done
      - name: Publish the CLI
        working-directory: dist
        run: |
          sha256sum azbind-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes azbind-*.tar.gz SHA256SUMS
