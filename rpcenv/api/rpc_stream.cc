#include <rpcenv/rpc_stream.h>

#include "rpcenv/endpoints/incoming_call.h"
#include "rpcenv/streams/asker_end.h"
#include "rpcenv/streams/handler_end.h"

namespace rpcenv::detail {
namespace {

StreamEnd& end_of(const StreamAccess& access) {
  if (!access.end) throw RpcError(ErrorCode::invalid_argument, "an empty stream cannot be used");
  return *access.end;
}

// Only the asker's public class has the methods that call this.
AskerEnd& asker_of(const StreamAccess& access) { return static_cast<AskerEnd&>(end_of(access)); }

const BodyPtr& item_body(const AnyMessage& item) {
  if (!item) throw RpcError(ErrorCode::invalid_argument, "an empty Message cannot be written");
  return item.body();
}

}  // namespace

StreamAccess StreamAccess::of(const IncomingCall& call) { return {call.stream()}; }

BodyPtr StreamAccess::read() const { return end_of(*this).read(); }

void StreamAccess::start_read(CompletionPtr completion) const {
  end_of(*this).start(end->wait_for_item(), std::move(completion));
}

BodyPtr StreamAccess::take() const { return end->take(); }

void StreamAccess::write(const AnyMessage& item) const { end_of(*this).write(item_body(item)); }

void StreamAccess::start_write(const AnyMessage& item, CompletionPtr completion) const {
  end_of(*this).start(end->wait_to_write(item_body(item)), std::move(completion));
}

void StreamAccess::cancel() const { end_of(*this).abort({ErrorCode::cancelled, "it was cancelled", Ran::maybe}); }

void StreamAccess::end_writes() const {
  end_of(*this).live_caller();
  end->writer.finish();
}

BodyPtr StreamAccess::finish() const {
  AskerEnd& asker = asker_of(*this);
  asker.await(asker.wait_for_reply());
  return asker.reply();
}

void StreamAccess::start_finish(CompletionPtr completion) const {
  AskerEnd& asker = asker_of(*this);
  asker.start(asker.wait_for_reply(), std::move(completion));
}

BodyPtr StreamAccess::reply() const { return asker_of(*this).reply(); }

}  // namespace rpcenv::detail
