#!/bin/bash
# Runs a command, by default a shell, beside a throwaway Slurm on this machine:
#
#     sudo cluster/one-node-slurm.sh
#     sudo cluster/one-node-slurm.sh srun --ntasks 3 hostname
#
# It needs Debian's slurmctld, slurmd, slurm-client, munge and iproute2. Everything runs in network and process
# namespaces of its own, so nothing is reachable from outside and nothing outlives the command.
# NODES=2 makes the machine pose as two nodes. Limits on cores and memory are counted but not enforced.
set -euo pipefail
PATH=$PATH:/usr/sbin

if [[ $$ != 1 ]]; then
    exec unshare --net --pid --mount-proc --kill-child bash "$0" "$@"
fi

home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
chmod 711 "$home" # munged wants a socket that every user could reach
nodes=${NODES:-1}

ip link set lo up
ip address add 127.0.1.1/8 dev lo # with only 127.0.0.1, Slurm's resolver concludes that there is no IPv4

export SLURM_CONF=$home/slurm.conf
echo "CgroupPlugin=cgroup/v1" >"$home/cgroup.conf" # no group is made, and version 2 would look for systemd
cat >"$SLURM_CONF" <<END
ClusterName=throwaway
SlurmctldHost=localhost
AuthInfo=socket=$home/munge,cred_expire=5
StateSaveLocation=$home
SlurmdSpoolDir=$home/%n
SlurmctldPidFile=$home/controller.pid
SlurmdPidFile=$home/%n.pid
SlurmctldLogFile=$home/controller.log
SlurmdLogFile=$home/%n.log
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=node[1-$nodes] NodeHostname=localhost Port=[7001-$((7000 + nodes))] CPUs=8 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES
END

mungekey --create --keyfile "$home/key"
munged --key-file "$home/key" --socket "$home/munge" --origin 127.0.0.1 \
    --pid-file "$home/munge.pid" --seed-file "$home/seed" --log-file "$home/munge.log"
slurmctld -c
for node in $(seq "$nodes"); do
    slurmd -N "node$node"
done

until [[ $(sinfo --noheader --states idle --format %D) == "$nodes" ]]; do
    if ((SECONDS > 60)); then
        cat "$home"/*.log >&2
        exit 1
    fi
    sleep 0.2
done
"${@:-bash}"
