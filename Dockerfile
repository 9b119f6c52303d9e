# An image that runs `hcx serve`. See docs/servers.md.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --profile dist

FROM debian:bookworm-slim
RUN useradd --system --uid 7417 hcx && install -d -o hcx -m 700 /var/lib/hcx
COPY --from=build /source/target/dist/hcx /usr/local/bin/hcx
USER hcx
WORKDIR /var/lib/hcx
ENV HCX_HOME=/var/lib/hcx
EXPOSE 7417
ENTRYPOINT ["hcx"]
CMD ["serve", "--listen", "0.0.0.0:7417", "--behind-proxy"]
