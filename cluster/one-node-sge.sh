#!/bin/bash
# Runs a command, by default a shell, beside a throwaway Grid Engine on this machine:
#
#     sudo cluster/one-node-sge.sh qstat -f
#
# It needs Debian's gridengine-master, gridengine-exec, gridengine-client and iproute2. Everything runs in network and
# process namespaces of its own, so nothing is reachable from outside and nothing outlives the command.
set -euo pipefail
PATH=$PATH:/usr/sbin

if [[ $$ != 1 ]]; then
    exec unshare --net --uts --pid --mount-proc --kill-child bash "$0" "$@"
fi

export SGE_ROOT SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445
SGE_ROOT=$(mktemp -d)
trap 'rm -rf "$SGE_ROOT"' EXIT
common=$SGE_ROOT/default/common
shipped=/usr/share/gridengine
tools=/usr/lib/gridengine

ip link set lo up
hostname localhost

mkdir -p "$common" "$SGE_ROOT"/spool/{spooldb,qmaster/job_scripts,execd}
ln -s /var/lib/gridengine/{bin,lib,util,utilbin} "$SGE_ROOT"
echo localhost >"$common/act_qmaster"
as_root="s|/var/spool/gridengine|$SGE_ROOT/spool|; s/sgeadmin/none/; s/^\(min_.id\) .*/\1 0/"
sed "$as_root" $shipped/default-bootstrap >"$common/bootstrap"
sed "$as_root; s/^login_shells .*/login_shells none/; s|^mailer .*|mailer /bin/true|" $shipped/default-configuration \
    >"$SGE_ROOT/configuration"

{
    $tools/spoolinit berkeleydb libspoolb "$SGE_ROOT/spool/spooldb" init
    $tools/spooldefaults configuration "$SGE_ROOT/configuration"
    $tools/spooldefaults complexes $shipped/util/resources/centry
    $tools/spooldefaults usersets $shipped/util/resources/usersets
    $tools/spooldefaults managers root
    sge_qmaster
    until qconf -as localhost; do
        ((SECONDS < 60))
        sleep 0.2
    done
    sge_execd
    qconf -Ap $shipped/util/resources/pe/smp
    qconf -sq | sed "s/^qname .*/qname main/; s/^hostlist .*/hostlist localhost/; s/^slots .*/slots 8/
        s/^pe_list .*/pe_list smp/; s/^load_thresholds .*/load_thresholds NONE/" >"$SGE_ROOT/queue"
    qconf -Aq "$SGE_ROOT/queue"
    qconf -ssconf | sed "s/^schedule_interval .*/schedule_interval 0:0:1/" >"$SGE_ROOT/scheduler"
    qconf -Msconf "$SGE_ROOT/scheduler"
} >&2
"${@:-bash}"
