# One static binary, under the names `coord` and `worker`, with the examples. See docs/compose.md.
FROM golang:1.27 AS build
ENV CGO_ENABLED=0 GOFLAGS=-trimpath
WORKDIR /src

# Dependencies are most of the build, so they get layers that only a change of go.mod rebuilds.
COPY go.mod go.sum ./
RUN go mod download
RUN go build go.etcd.io/etcd/server/v3/embed gocloud.dev/blob/s3blob github.com/parquet-go/parquet-go

COPY . .
# The folder of the main package. A plug-in's may be a module of its own.
ARG MAIN=cmd/coord
RUN go build -C "$MAIN" -ldflags='-s -w' -o /image/usr/local/bin/coord . \
 && ln -s coord /image/usr/local/bin/worker \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && install -d -m 1777 /image/tmp \
 && install -d /user/.lockstep /user/store /user/deploy/compose \
 && cp -r LICENSE examples /user \
 && cp deploy/compose/demo.yaml /user/deploy/compose

FROM scratch
COPY --from=build /image /
# A new volume takes the owner of the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /user /home/lockstep
USER 65532:65532
ENV HOME=/home/lockstep PATH=/usr/local/bin
WORKDIR /home/lockstep
CMD ["coord", "--help"]
