#!/bin/bash
# One sweep on four GPUs under Slurm, with no scheduler: each task of the array plays a share into one folder.
#   sbatch examples/gpu.sbatch sweep.toml results
# It needs an environment with JAX for CUDA: pip install . "jax[cuda12]". Submit it again to resume or extend the sweep.
#SBATCH --job-name=jaxpsrl
#SBATCH --array=0-3
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --signal=B:TERM@120
set -euo pipefail

# Without a GPU, fail rather than spend the night on four cores.
export JAX_PLATFORMS=cuda

# The count is written out so that single tasks can be submitted again, as with --array=2.
# With exec, the signal before the time limit reaches jaxpsrl, which saves a checkpoint and ends.
exec jaxpsrl run "$1" --out "$2" --shard "$SLURM_ARRAY_TASK_ID/4" --checkpoint-seconds 300
