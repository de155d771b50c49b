FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/spillway ./cmd/spillway \
    && mkdir /out/volume

FROM scratch
COPY --from=build /out/spillway /usr/local/bin/spillway
COPY --from=build --chown=65532:65532 /out/volume /var/lib/spillway
COPY LICENSE /LICENSE
USER 65532:65532
# The default data directory is ./spillway-data, so a config file may still name another.
WORKDIR /var/lib/spillway
VOLUME /var/lib/spillway
# Every listener is on the container's loopback until a config file with users widens it.
ENTRYPOINT ["/usr/local/bin/spillway"]
CMD ["serve"]
