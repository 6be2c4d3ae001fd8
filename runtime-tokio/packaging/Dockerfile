# From the repository's root:
#   docker build --file runtime-tokio/packaging/Dockerfile --tag toolgate .
#   docker run --publish 127.0.0.1:3000:3000 --stop-timeout 130 --volume toolgate:/var/lib/toolgate \
#     --env TOOLGATE_API_KEY --env TOOLGATE_UPSTREAM_URL toolgate
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package toolgate

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 65534 --group 65534 /var/lib/toolgate
COPY --from=build /source/target/release/toolgate /usr/local/bin/
USER 65534:65534
# The plain names, so that either name overrides them. This address needs a key for clients.
ENV LISTEN_ADDRESS=0.0.0.0:3000 DATA_DIR=/var/lib/toolgate
VOLUME /var/lib/toolgate
EXPOSE 3000
ENTRYPOINT ["toolgate"]
CMD ["serve"]
