# docker build -t varve . && docker run -v "$PWD/shop.yaml:/etc/varve/varve.yaml:ro" -e SOURCE_DSN -e TARGET_DSN varve
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make build TAGS=iceberg

FROM gcr.io/distroless/static:nonroot
COPY --from=build /src/bin/varve /usr/local/bin/varve
ENTRYPOINT ["/usr/local/bin/varve"]
CMD ["run", "/etc/varve/varve.yaml"]
