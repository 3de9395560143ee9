#!/usr/bin/env bash
# Snakemake runs this once, inside the new environment.
set -euo pipefail

source=${HICBALANCE_SOURCE:-}
# pip would look a bare name up on the index, where anyone could claim it.
if [[ $source == *://* ]]; then
    source="hicbalance @ $source"
elif [[ -f $source/hicbalance/_version.py || ($source == *.whl && -f $source) ]]; then
    [[ $source == /* ]] || source=$PWD/$source
else
    echo "error: set HICBALANCE_SOURCE to hicbalance's source folder, wheel or git+ URL." >&2
    exit 1
fi
"$CONDA_PREFIX/bin/python" -m pip install "$source"
# Jobs often start in a fresh container, where each would otherwise compile its own kernels.
"$CONDA_PREFIX/bin/python" -m hicbalance precompile
