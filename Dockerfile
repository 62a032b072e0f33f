# The server, alone in an empty image. docs/production.md says how to run it.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOARCH="$TARGETARCH" go build -trimpath \
        -ldflags="-s -w -X github.com/segivf/segivf/cmd/report.stamp=$VERSION" -o /out/segivf ./cmd/segivf \
    && mkdir /out/empty

FROM scratch
# The authorities are for HTTPS to a bucket, to a snapshot's URL and to the source of an import.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/segivf /segivf
COPY --from=build --chown=65532:65532 /out/empty /data
COPY --from=build --chown=65532:65532 /out/empty /tmp
USER 65532:65532
# On this address the server starts only if it is given SEGIVF_API_KEY, or SEGIVF_NO_API_KEY=true.
ENV SEGIVF_LISTEN=:6333
EXPOSE 6333 6334
VOLUME /data
ENTRYPOINT ["/segivf"]
CMD ["serve", "/data"]
