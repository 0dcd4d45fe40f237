# docker build -f docker/cpu.Dockerfile -t brine:cpu .
# For another processor, add --platform linux/arm64 or linux/amd64. That cross-compiles.
ARG BUILD_BASE=debian:13-slim

FROM --platform=${BUILDPLATFORM} ${BUILD_BASE} AS build
ARG TARGETARCH
ENV TARGET_ARCH=${TARGETARCH}
WORKDIR /src
# On its own first, so that a change to the source does not install the packages again.
COPY scripts/install-packages scripts/install-build-packages scripts/target.sh scripts/
RUN scripts/install-build-packages
COPY . .
RUN scripts/build -DBRINE_CUDA=OFF \
 && cmake --install build --strip --prefix /image/usr \
 && docker/gather-system /image \
 && docker/link-peer-names /image \
 && mkdir /huggingface

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=10001:10001 /huggingface /huggingface

# Only the last of these paths is in the image. The others are Brine's, SageMaker's and TorchServe's.
ENV PATH=/usr/bin \
    BRINE_DEFAULT_PATHS=/models:/opt/ml/model:/home/model-server/model-store:/usr/share/brine/digits \
    BRINE_DEVICE=cpu \
    BRINE_GRPC_PORT=8001 \
    BRINE_HOST=0.0.0.0 \
    HF_HOME=/huggingface
USER 10001:10001
EXPOSE 8000 8001
HEALTHCHECK --interval=10s --timeout=10s --start-period=5m CMD ["brine", "health", "--pid", "1"]
ENTRYPOINT ["brine"]
CMD ["serve"]
