# From the repository's root: docker build -f docs/deploy/Dockerfile -t nearside:local .
# Debian drops a package's old versions, so none is pinned.
# hadolint global ignore=DL3008
FROM rust:1.95-bookworm AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends cmake libclang-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
RUN cargo build --release --package nearside-cli --features rdma --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates ibverbs-providers librdmacm1 libpmem1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --no-log-init --uid 10001 --user-group --create-home nearside
COPY --from=build /source/target/release/nearside /usr/local/bin/
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Flight SQL, a storage node, a worker, and PostgreSQL's protocol.
EXPOSE 7410 7411 7412 7432
ENTRYPOINT ["nearside"]
