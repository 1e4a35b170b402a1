# Makes one program of the C++ blocks in some pages. A block is a whole program, or the body of a function.
BEGIN { print "#include <cstdio>\n#include <iostream>\n#include <pellucid/pellucid.hpp>\nnamespace pel = pellucid;" }
inside && /^```/ {
  if (sub(/int main\(\)/, "void run()", block) == 0) block = "void run() {\n" block "}\n"
  print "namespace example" ++count " {\n" block "}"
  inside = 0
}
inside && !/^#include/ { block = block $0 "\n" }
/^```cpp/ { inside = 1; block = "" }
END {
  print "int main() {"
  for (number = 1; number <= count; ++number) print "  pel::debug().reset();\n  example" number "::run();"
  print "  pel::synchronize();\n}"
}
