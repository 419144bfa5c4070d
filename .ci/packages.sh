#!/bin/sh
# Installs the Debian packages that tests/engine/clusters needs for real batch systems, Open MPI and network
# namespaces. Grid Engine needs a mail program, and dma is one that runs no server.
set -eu
packages="slurmctld slurmd slurm-client munge gridengine-master gridengine-exec gridengine-client dma openmpi-bin"
packages="$packages iproute2 openssl"

# shellcheck disable=SC2086
if ! dpkg --status $packages >/dev/null 2>&1; then
    apt-get update -qq
    echo "gridengine-common shared/gridengineconfig boolean false" | debconf-set-selections # the tests make their own
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $packages
fi
