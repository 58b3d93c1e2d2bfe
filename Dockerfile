ARG RUST_IMAGE=rust:1.95-bookworm
ARG MICROMAMBA_IMAGE=mambaorg/micromamba:2
# Its C library must be no older than that of RUST_IMAGE.
ARG BASE_IMAGE=debian:bookworm-slim

FROM $RUST_IMAGE AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin holdfast && cp target/release/holdfast /holdfast

# The same static build as the tests use. Another version may render a chart otherwise.
FROM $MICROMAMBA_IMAGE AS helm
RUN micromamba create --yes --prefix /tmp/helm --override-channels --channel conda-forge kubernetes-helm=4.2.0

# holdfast runs no git, ssh or kustomize, so beside helm it needs only the C library and root certificates.
FROM $BASE_IMAGE
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=helm /tmp/helm/bin/helm /usr/local/bin/helm
COPY --from=build /holdfast /usr/local/bin/holdfast
COPY LICENSE /usr/share/doc/holdfast/LICENSE
RUN install -d -o 65532 -g 65532 /cache
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["holdfast"]
CMD ["run", "--listen", "0.0.0.0:8080", "--cache-dir", "/cache"]
