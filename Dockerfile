ARG PYTHON_IMAGE=python:3.13-slim
FROM ${PYTHON_IMAGE}

COPY . /src
RUN python -m pip install --no-cache-dir --constraint /src/constraints.txt /src

USER 65534:65534
ENV NUMBA_CACHE_DIR=/tmp/numba
CMD ["cfdb", "worker"]
