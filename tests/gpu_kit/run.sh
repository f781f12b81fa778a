#!/usr/bin/env bash
# Runs the GPU tests, compute-sanitizer if there is one, and the benchmark. Time limits keep it under 8 minutes.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")" || exit

./keyway call square '[3]' --device cuda || exit
passed=0 skipped=0 failed=0

# A process each, since a test that cannot run ends its process with status 77.
while read -r name; do
  output=$(timeout $((SECONDS < 179 ? 180 - SECONDS : 1)) ./gpu_tests "${name//,/\\,}" 2>&1 </dev/null)
  case $? in
    0) ((++passed)) ;;
    77) ((++skipped)) && echo "skipped: $name" ;;
    *) ((++failed)) && printf 'FAILED: %s\n%s\n' "$name" "$output" ;;
  esac
done <tests.txt

if timeout 20 compute-sanitizer --target-processes all --error-exitcode 1 ./keyway call empty '[1]' --device cuda &>/dev/null; then
  # The runtime reports the failures that some tests ask for, so those are not errors here.
  timeout 100 compute-sanitizer --target-processes all --report-api-errors no --error-exitcode 1 \
    --track-stream-ordered-races all ./gpu_tests \
    'packs cover*,a sum has*,copy_ and fill_*,out takes*,long arrays*,a tensor of many*,equal needs*,a tensor that is handed*' || ((++failed))
else
  echo "skipped: compute-sanitizer is missing, or does not support this device"
fi

timeout 160 python3 -B gpu.py ./bench_cuda || ((++failed))
echo "$passed passed, $skipped skipped, $failed failed"
((failed == 0 && passed > 0))
