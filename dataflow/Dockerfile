# One image for the Flex Template's launcher and for the workers. From the checkout:
#   docker build --file dataflow/Dockerfile --tag IMAGE .
# Beam's version here must be the one in requirements.txt.
FROM apache/beam_python3.11_sdk:2.79.0 AS beam
FROM gcr.io/dataflow-templates-base/python311-template-launcher-base:latest AS launcher

FROM python:3.11-slim
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher

WORKDIR /template
COPY setup.py pyproject.toml requirements.txt source/
COPY matching source/matching
COPY beam_jobs source/beam_jobs
RUN pip install --no-cache-dir --constraint source/requirements.txt './source[gcp,aws]' && rm -r source

COPY dataflow/launch.py .
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/launch.py

# The workers start here. Dataflow starts the launcher by its own path.
ENTRYPOINT ["/opt/apache/beam/boot"]
