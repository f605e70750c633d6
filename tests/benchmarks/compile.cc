#include "tests/benchmarks/harness.h"
#include "tests/support/folder.h"

namespace bench {

bool compile_time() {
  const test::Folder folder;
  const std::string baseline = folder.write("baseline.cc", "#include <boost/asio.hpp>\n#include <capnp/message.h>\n");
  bool holds = true;
  for (const std::string level : {"-O0", "-O2"}) {
    const std::string compile = "cd '" RPCENV_SOURCE_DIR
                                "' && g++ -std=c++20 -c -o /dev/null -Irpcenv/include "
                                "-Iserialization/include '-I" RPCENV_PROGRAM_DIR "/../serialization/include' " +
                                level + ' ';
    std::vector<double> ratios(5);
    for (double& ratio : ratios) ratio = time_of(compile + "tools/examples/hello.cc") / time_of(compile + baseline);
    const double ratio = percentile(ratios, 50);
    holds &= report("compiling hello world, " + level, ratio <= 1.1, ratio,
                    " times the time of Asio's and Cap'n Proto's headers alone");
  }
  return holds;
}

}  // namespace bench
