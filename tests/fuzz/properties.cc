// Any text parses, and each value of it is read by every type of setting or refused.
#include "rpcenv/settings/properties.h"

#include <cstdlib>

#include <rpcenv/rpc_error.h>

#include "rpcenv/settings/table.h"
#include "tests/fuzz/input.h"

void fuzz(std::string_view input) {
  using namespace rpcenv::settings;  // NOLINT(google-build-using-namespace)
  const Properties properties(input);
  for (const auto& [key, entry] : properties.entries()) {
    try {
      const Setting& setting = table()[entry.line % table().size()];
      rpcenv::RpcConf conf;
      if (!setting.field.parse(conf, properties.value(key))) continue;
      if (const auto printed = setting.field.print(conf); printed && !setting.field.parse(conf, *printed)) std::abort();
    } catch (const rpcenv::RpcError&) {
      continue;
    }
  }
}
