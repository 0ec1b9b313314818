FROM base
USER root
RUN apt-get update && apt-get install -y --no-install-recommends docker.io \
    && apt-get clean && rm -r /var/lib/apt/lists/* \
    && usermod --append --groups docker user
USER user
# Below /workload, containers share the limits on the sandbox's commands.
CMD ["sudo", "dockerd", "--cgroup-parent=/workload/docker"]
