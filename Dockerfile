# The operator's image. From the repository's root: docker build -t nasop:0.1.0 .
ARG BASE=python:3.11-slim

FROM $BASE AS package
WORKDIR /src
COPY requirements/constraints.txt requirements/install.sh lists/
RUN pip install --no-cache-dir -c lists/constraints.txt hatchling
COPY pyproject.toml ./
RUN python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
    lists = p['optional-dependencies'] | {'core': p['dependencies']}; \
    [print(*v, sep='\n', file=open(f'lists/{k}.txt', 'w')) for k, v in lists.items()]"
COPY . .
RUN pip install --no-cache-dir --no-deps --no-build-isolation --root /package .

FROM $BASE
COPY --from=package /src/lists /opt/nasop
RUN sh /opt/nasop/install.sh core.txt "scipy.optimize, scipy.stats"
# Up to here it is the same as the trial image, so that the two share their layers.
RUN sh /opt/nasop/install.sh cluster.txt "kubernetes.aio.client, kubernetes.aio.config"
ENV PYTHONUNBUFFERED=1 HOME=/tmp
# Or glibc keeps, for each thread that has written a long run's snapshot, the memory that it took.
ENV MALLOC_ARENA_MAX=1
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["nasop"]
# Last, so that a change to the source rebuilds one small layer.
COPY --from=package /package /
