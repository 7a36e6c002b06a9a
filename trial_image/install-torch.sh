#!/bin/sh
# For the trial image: install-torch.sh INDEX_URL COMPILER_PACKAGES. Either may be empty.
set -eu
cd "$(dirname "$0")"
index=$1 compiler=$2
set --
if [ -n "$index" ]; then
    # With a second index in sight, pip would take torch from there if this one lacked it.
    pip download --no-cache-dir --no-deps --constraint constraints.txt --index-url "$index" \
        --dest wheel torch
    set -- --extra-index-url "$index" wheel/*.whl
fi
sh install.sh trainer.txt "torch._dynamo, torch.utils.flop_counter" "$@"
rm -rf wheel

# On a GPU, Triton compiles a launcher for its kernels at run time.
if [ -n "$compiler" ] && python -c "import sys, torch; sys.exit(not torch.version.cuda)"; then
    apt-get update
    # shellcheck disable=SC2086 # a list of names
    apt-get install --yes --no-install-recommends $compiler
    apt-get distclean 2>/dev/null || apt-get clean # only newer releases have the first
fi
