#!/usr/bin/env bash
# The MDMLP paper's CIFAR-10 run on one GPU. Run it again after any interruption: it resumes from
# its last epoch. Further flags go to benchmarks.scratch, such as --dataset cifar100 or --epochs 3.
set -euo pipefail
out="${OUT:-results/mdmlp}"

python -m benchmarks.scratch --dataset cifar10 --model mdmlp --recipe mdmlp --epochs 200 \
    --strategy single --out "$out" "$@"
python -m benchmarks.report "$out" --no-timing
