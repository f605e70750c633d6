// The endpoint that reads served files for peers. It keeps no descriptor or piece between reads, so a stalled reader
// costs it only its stream.
#pragma once

#include <cstddef>
#include <memory>

namespace rpcenv {
class RpcEndpoint;
class RpcEnv;
}  // namespace rpcenv

namespace rpcenv::detail {

class ServedFiles;

std::shared_ptr<RpcEndpoint> make_file_reader(RpcEnv& env, const ServedFiles& files);

}  // namespace rpcenv::detail
