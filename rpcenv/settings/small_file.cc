#include "rpcenv/settings/small_file.h"

#include <cerrno>
#include <cstdio>
#include <memory>

#include <rpcenv/rpc_error.h>

#include "serialization/base/text.h"

namespace rpcenv::settings {

std::string read_small_file(const std::filesystem::path& file, std::string_view what, std::size_t limit) {
  const auto refuse = [&](const std::string& why) {
    throw RpcError(ErrorCode::invalid_argument, fmt::format("cannot read {} {}: {}", what, quote(file.native()), why));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(std::fopen(file.c_str(), "rbe"), std::fclose);
  if (!stream) refuse(system_reason(errno));
  std::string text(limit + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), stream.get()));
  if (std::ferror(stream.get()) != 0) refuse(system_reason(errno));
  if (text.size() > limit) refuse(fmt::format("it has over {} bytes", limit));
  return text;
}

}  // namespace rpcenv::settings
