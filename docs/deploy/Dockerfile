# From the repository's root: docker build -f docs/deploy/Dockerfile -t nearside .
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends cmake libclang-dev
WORKDIR /source
COPY . .
RUN cargo build --release --workspace --features rdma --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates ibverbs-providers libpmem1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/nearside /usr/local/bin/
ENTRYPOINT ["nearside"]
