FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin holdfast && cp target/release/holdfast /holdfast

# holdfast runs no git, ssh or kustomize, so the image needs only the C library and root certificates.
FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /holdfast /usr/local/bin/holdfast
RUN install -d -o 65532 -g 65532 /cache
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["holdfast"]
CMD ["run", "--listen", "0.0.0.0:8080", "--cache-dir", "/cache"]
