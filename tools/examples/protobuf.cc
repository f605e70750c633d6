// Messages of Protocol Buffers, carried as Bytes.
#include <google/protobuf/wrappers.pb.h>

#include <iostream>

#include <rpcenv/rpcenv.h>

using google::protobuf::Int64Value;
using google::protobuf::StringValue;

auto pack(const google::protobuf::MessageLite& message) {
  return rpcenv::make_bytes(message.GetTypeName(), message.SerializeAsString());
}

template <typename T>
T unpack(const rpcenv::Message<rpcenv::Bytes>& bytes) {
  const std::string_view data = data_of(bytes);
  T message;
  if (!message.ParseFromArray(data.data(), static_cast<int>(data.size()))) throw std::runtime_error("bad protobuf");
  return message;
}

int main() try {
  rpcenv::RpcEnv env;
  const auto ruler = std::make_shared<rpcenv::ThreadSafeRpcEndpoint>(env);
  ruler->receive_and_reply(StringValue().GetTypeName(), [](const auto& request, const auto& call) {
    Int64Value length;
    length.set_value(std::ssize(unpack<StringValue>(request).value()));
    call.reply(pack(length));
  });

  StringValue word;
  word.set_value("protobuf");
  std::cout << unpack<Int64Value>(env.setup_endpoint("ruler", ruler).ask_sync(pack(word))).value() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
