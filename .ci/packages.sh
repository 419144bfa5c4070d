#!/bin/sh
# Installs the Debian packages that tests/engine/clusters needs for a real Slurm and for network namespaces.
set -eu
packages="slurmctld slurmd slurm-client munge iproute2"

# shellcheck disable=SC2086
if ! dpkg --status $packages >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $packages
fi
