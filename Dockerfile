# The onceward command or, with --target shop, the sample shop. See docs/install.md.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/bin/ ./cmd/onceward ./examples/orders \
	&& mkdir -p /out/empty/data /out/empty/tmp

FROM scratch AS base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /out/empty/ /
USER 65532:65532
WORKDIR /data

FROM base AS shop
COPY --from=build /out/bin/orders /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/orders"]
# The shop has no login, so publish this on loopback only: -p 127.0.0.1:8080:8080.
EXPOSE 8080
CMD ["--serve=0.0.0.0:8080"]

FROM base AS onceward
COPY --from=build /out/bin/onceward /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/onceward"]
