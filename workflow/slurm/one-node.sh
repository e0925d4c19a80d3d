#!/usr/bin/env bash
# Run a command against a private one-node Slurm on loopback, then stop it.
# Needs root, and Debian's slurm-wlm and munge.
set -euo pipefail

for program in munged slurmctld slurmd; do
    command -v $program >/dev/null || { echo "No $program: apt-get install slurm-wlm munge" >&2; exit 1; }
done
[ "$(id -u)" = 0 ] || { echo "slurmd must run as root." >&2; exit 1; }

state_directory=$(mktemp -d)
chmod 755 "$state_directory"
mkdir "$state_directory/controller" "$state_directory/node"
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$state_directory"' EXIT

export SLURM_CONF=$state_directory/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=densel
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket=$state_directory/munge.socket
StateSaveLocation=$state_directory/controller
SlurmdSpoolDir=$state_directory/node
SlurmctldPidFile=$state_directory/slurmctld.pid
SlurmdPidFile=$state_directory/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge=3600
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$((2048 * $(nproc)))
PartitionName=main Nodes=node Default=YES State=UP
CONF

# Inside a job, Snakemake's plugin clears the SLURM_ variables before it calls srun.
mkdir "$state_directory/bin"
cat >"$state_directory/bin/srun" <<SRUN
#!/bin/sh
SLURM_CONF="$SLURM_CONF" exec "$(command -v srun)" "\$@"
SRUN
chmod +x "$state_directory/bin/srun"
PATH=$state_directory/bin:$PATH

wait_until() {
    for _ in $(seq 60); do
        if eval "$1"; then return; fi
        sleep 0.5
    done
    tail "$state_directory"/*.log >&2
    echo "Slurm did not start." >&2
    exit 1
}

(umask 077 && head -c 128 /dev/urandom >"$state_directory/munge.key")
munged --foreground --key-file "$state_directory/munge.key" --socket "$state_directory/munge.socket" \
    --pid-file "$state_directory/munged.pid" --seed-file "$state_directory/munge.seed" >"$state_directory/munged.log" 2>&1 &
wait_until '[ -S "$state_directory/munge.socket" ]'
slurmctld -D >"$state_directory/slurmctld.log" 2>&1 &
slurmd -D -N node >"$state_directory/slurmd.log" 2>&1 &
wait_until '[ "$(sinfo --noheader --format %T 2>/dev/null)" = idle ]'

"$@"
