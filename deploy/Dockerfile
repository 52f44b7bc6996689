# docker build -f deploy/Dockerfile -t icepatrol .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN make install DESTDIR=/staged PREFIX=/usr/local

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libstdc++6 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /staged/usr/local /usr/local
USER 65532:65532
ENV ICEPATROL_HOME=/tmp/icepatrol ICEPATROL_LOG_FORMAT=json
EXPOSE 9464
ENTRYPOINT ["icepatrol"]
CMD ["worker", "--listen", ":9464"]
