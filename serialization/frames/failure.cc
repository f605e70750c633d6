#include "serialization/frames/failure.h"

#include <rpcenv/message_builder.h>

#include "serialization/base/capnp_text.h"
#include "serialization/base/text.h"
#include "serialization/frames/frame.capnp.h"
#include "serialization/message/body_reader.h"

namespace rpcenv {

BodyPtr encode_failure(const RpcError& error) {
  std::string text = error.what();
  if (text.size() > max_failure_text) {
    text = fmt::format("{}... (cut from {} bytes)", text.substr(0, max_failure_text), text.size());
  }
  return make_message<wire::Failure>([&](wire::Failure::Builder failure) {
           failure.setCode(static_cast<std::uint16_t>(error.code()));
           failure.setRan(static_cast<std::uint8_t>(error.ran()));
           failure.setText(text);
           failure.setApplicationCode(error.application_code());
           failure.setTransient(error.is_transient());
         })
      .body();
}

bool is_failure(const Body& reply) { return reply.type() == capnp::typeId<wire::Failure>(); }

RpcError decode_failure(const Body& reply) {
  const auto failure = root_of(reply).as<wire::Failure>();
  const auto code = static_cast<ErrorCode>(failure.getCode());
  const auto ran = static_cast<Ran>(failure.getRan());
  return {failure.getCode() < error_code_count ? code : ErrorCode::unknown, std::string(view(failure.getText())),
          ran <= Ran::yes ? ran : Ran::maybe, failure.getApplicationCode(), failure.getTransient()};
}

}  // namespace rpcenv
