# From the top of the repository: docker build -f deploy/Dockerfile -t beliefstream .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/beliefstream && /opt/beliefstream/bin/pip install --no-cache-dir '/source[meshtastic,parquet]'

FROM python:3.13-slim
# numba keys its cache by CPU, so without a fixed name the image would compile again on every other machine.
# "generic" runs anywhere. On servers with AVX2, --build-arg CPU=x86-64-v3 speeds up large models.
ARG CPU=generic
ENV PATH=/opt/beliefstream/bin:$PATH \
    NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES="" \
    NUMBA_CACHE_DIR=/tmp/kernels
COPY --from=build /opt/beliefstream /opt/beliefstream
COPY deploy/compile_kernels.py /opt/
RUN NUMBA_CACHE_DIR=/opt/kernels python /opt/compile_kernels.py \
    && chmod -R a+rX /opt/kernels \
    && useradd --uid 10001 --user-group --home-dir /data --shell /usr/sbin/nologin beliefstream \
    && install -d -o 10001 -g 10001 /data
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8765
HEALTHCHECK --start-period=30s CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8765/healthz')"]
# numba ignores a cache that it cannot write to, and the root file system may be read-only.
ENTRYPOINT ["sh", "-c", "cp -RT /opt/kernels \"$NUMBA_CACHE_DIR\" && exec beliefstream \"$@\"", "beliefstream"]
CMD ["run", "/etc/beliefstream/beliefstream.yaml"]
