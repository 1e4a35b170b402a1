# The environment of the tests under `./dev sanitize`.
export PELLUCID_TEST_SANITIZED=1 PELLUCID_TEST_NO_NVRTC=1
# Tests ask for more memory than there is, and expect an error. The status is none that a test expects.
shared=allocator_may_return_null=1:exitcode=66
# The tests of stack-trace-on-crash need these signals. A crash still fails any other test.
shared+=:handle_segv=0:handle_sigbus=0:handle_sigfpe=0:use_sigaltstack=0
export ASAN_OPTIONS=$shared UBSAN_OPTIONS=print_stacktrace=1
export LSAN_OPTIONS=suppressions=$PWD/tests/sanitizers/leaks.txt:print_suppressions=0
# Drivers and OpenBLAS order their threads in ways that it cannot see. Children start threads after `fork`.
export TSAN_OPTIONS=$shared:ignore_noninstrumented_modules=1:die_after_fork=0
