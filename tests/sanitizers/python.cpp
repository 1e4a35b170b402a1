// Python with the sanitizer linked in. Preloading it would put it into every compiler and browser that a test
// starts.

extern "C" int Py_BytesMain(int count, char** words);  // NOLINT(readability-identifier-naming)

/// Python frees little at exit, and does not keep it where the leak checker looks.
extern "C" int __lsan_is_turned_off() { return 1; }  // NOLINT

int main(int count, char** words) { return Py_BytesMain(count, words); }
