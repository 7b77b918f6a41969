#!/bin/bash
# Rebuild the model from FLAMINGO's lightcones on a Slurm cluster. From the clone, with its environment active:
#   sbatch training/lightcones.slurm [RECIPE [PREFIX]]
# If the job runs out of time, submit it again: finished shells are kept in PREFIX_shells.
#SBATCH --job-name=ksz-lightcones
#SBATCH --ntasks=16
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=12G
#SBATCH --time=24:00:00
set -euo pipefail

recipe=${1:-training/lightcones.yaml}
prefix=${2:-output/lightcones}
address="tcp://$(hostname):$((20000 + SLURM_JOB_ID % 10000))"
trap 'kill $(jobs -p)' EXIT

# Whoever can reach this port can run code as you. Keep it on the cluster's own network, or set up dask's TLS.
dask scheduler --host "$address" --no-dashboard --dashboard-address 127.0.0.1:0 &

# One shell at a time for each worker. Slurm limits the memory, so dask need not.
srun dask worker "$address" --nworkers 1 --nthreads 1 --memory-limit 0 --no-dashboard --death-timeout 300 &

cobaya-ksz train "$recipe" -o "$prefix" --scheduler "$address"
