# docker build -f docker/cuda.Dockerfile -t brine .
# CUDA 13 needs driver 580 or later. For older drivers, add --build-arg CUDA_VERSION=12.9.1
ARG CUDA_VERSION=13.0.2
# The two bases must be the same release of the same distribution.
ARG BUILD_BASE=nvidia/cuda:${CUDA_VERSION}-devel-ubuntu24.04
ARG RUNTIME_BASE=ubuntu:24.04

FROM ${BUILD_BASE} AS build
ARG CUDA_VERSION
ARG CUDNN_VERSION=9.19.0.56
# Such as "90". Empty builds for all that Brine supports.
ARG CUDA_ARCHITECTURES=
ENV PATH=/usr/local/cuda/bin:${PATH}
WORKDIR /src
COPY scripts/install-packages scripts/install-build-packages scripts/target.sh scripts/
COPY docker/install-cudnn docker/
RUN scripts/install-build-packages dpkg-dev file \
 && docker/install-cudnn "${CUDA_VERSION}" "${CUDNN_VERSION}"
COPY . .
RUN scripts/build ${CUDA_ARCHITECTURES:+"-DCMAKE_CUDA_ARCHITECTURES=${CUDA_ARCHITECTURES}"} \
 && cpack --config build/CPackConfig.cmake -G DEB -B build \
 && mkdir /packages \
 && mv build/brine_*.deb build/brine-cuda_*.deb /packages \
 && docker/gather-nvidia /nvidia \
 && docker/link-peer-names /nvidia

FROM ${RUNTIME_BASE}
COPY --from=build /nvidia /
COPY --from=build /packages /tmp/packages
# Ubuntu's image tells dpkg to leave out /usr/share/doc, where Brine's notices and licences go.
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      -o 'Dpkg::Options::=--path-include=/usr/share/doc/brine*' /tmp/packages/*.deb \
 && test -s /usr/share/doc/brine/licences/cuda-runtime/copyright \
 && apt-get clean \
 && rm -rf /tmp/packages /var/lib/apt/lists/* \
 && ldconfig \
 && useradd --uid 10001 --user-group --home-dir /nonexistent --shell /usr/sbin/nologin brine \
 && install -d -o brine -g brine /huggingface \
 && brine --version | grep 'cuda back end: .*cuDNN [0-9]'

# Some Kubernetes hosts mount the driver at /usr/local/nvidia and do not run ldconfig.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    CUDA_CACHE_PATH=/tmp/cuda-cache \
    BRINE_KERNEL_CACHE=/tmp/brine-kernels
# Only the last of these paths is in the image. The others are Brine's, SageMaker's and TorchServe's.
ENV BRINE_DEFAULT_PATHS=/models:/opt/ml/model:/home/model-server/model-store:/usr/share/brine/digits \
    BRINE_DEVICE=cuda \
    BRINE_GRPC_PORT=8001 \
    BRINE_HOST=0.0.0.0 \
    HF_HOME=/huggingface
USER 10001:10001
EXPOSE 8000 8001
HEALTHCHECK --interval=10s --timeout=10s --start-period=5m CMD ["brine", "health", "--pid", "1"]
ENTRYPOINT ["brine"]
CMD ["serve"]
