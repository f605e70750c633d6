#include <rpcenv/rpc_stream.h>

#include "rpcenv/calls/caller.h"
#include "rpcenv/endpoints/incoming_call.h"
#include "rpcenv/streams/asker_end.h"
#include "rpcenv/streams/handler_end.h"

namespace rpcenv::detail {
namespace {

StreamEnd& end_of(const StreamAccess& access) {
  if (!access.end) throw RpcError(ErrorCode::invalid_argument, "an empty stream cannot be used");
  return *access.end;
}

}  // namespace

StreamAccess StreamAccess::of(const IncomingCall& call) { return {call.stream()}; }

BodyPtr StreamAccess::read() const { return end_of(*this).read(); }

Async<BodyPtr> StreamAccess::make_read() const {
  return {end_of(*this).wait_for_item(), [](Operation& done) { return static_cast<StreamWait&>(done).end->take(); }};
}

void StreamAccess::write(const AnyMessage& item) const { end_of(*this).write(body_to_send(item)); }

Async<void> StreamAccess::make_write(const AnyMessage& item) const {
  return {end_of(*this).wait_to_write(body_to_send(item), item.size())};
}

void StreamAccess::cancel() const { end_of(*this).abort(error_for(Abort::cancelled, Ran::maybe)); }

void StreamAccess::end_writes() const {
  end_of(*this).caller->state().check_not_inherited();
  end->writer.finish();
}

// The wait counts as a handle, so dropping the others does not cancel the stream.
Async<BodyPtr> StreamAccess::make_finish() const {
  return {std::make_shared<StreamWait>(std::shared_ptr<StreamEnd>(end, &end_of(*this)), StreamWait::For::reply),
          [](Operation& done) { return static_cast<AskerEnd&>(*static_cast<StreamWait&>(done).end).reply(); }};
}

}  // namespace rpcenv::detail
