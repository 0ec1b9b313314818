FROM base
USER root
RUN apt-get update && apt-get install -y --no-install-recommends docker.io \
    && apt-get clean && rm -r /var/lib/apt/lists/* \
    && usermod --append --groups docker user
USER user
# dockerd would give a containerd of its own only 15 s to start, which a busy host can exceed.
# Below /workload, containers share the limits on the sandbox's commands.
CMD sudo containerd & \
    until [ -S /run/containerd/containerd.sock ]; do sleep 1; done; \
    exec sudo dockerd --cgroup-parent=/workload/docker
