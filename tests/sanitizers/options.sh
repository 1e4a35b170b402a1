# The environment of the tests under `./dev sanitize`.
export PELLUCID_TEST_SANITIZED=1 PELLUCID_TEST_NO_NVRTC=1
# Tests ask for more memory than there is, and expect an error. The status is none that a test expects.
shared=allocator_may_return_null=1:exitcode=66
export ASAN_OPTIONS=$shared UBSAN_OPTIONS=print_stacktrace=1:exitcode=66
# Drivers and OpenBLAS order their threads in ways that it cannot see. Children start threads after `fork`.
export TSAN_OPTIONS=$shared:ignore_noninstrumented_modules=1:die_after_fork=0
