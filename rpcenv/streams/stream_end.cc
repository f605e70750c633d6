#include "rpcenv/streams/stream_end.h"

#include "rpcenv/calls/call.h"
#include "rpcenv/calls/caller.h"
#include "rpcenv/calls/handler_scope.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {

std::string StreamWait::describe() const {
  return end->route() == nullptr ? "wait for items or replies" : "wait for " + detail::describe(*end->route());
}

void StreamWait::begin(Flush /*flush*/) {
  if (what_ == For::reply) {
    end->reader.skip_the_rest();
    end->writer.finish();
  }
  end->reader.start();
  if (what_ == For::room) return end->writer.write(std::move(item_), size_, id());
  // A blocked thread takes its item at once. Any other read is consumed by its endpoint.
  end->reader.wait(
      id(), is_blocking() ? ItemReader::blocked_thread : reinterpret_cast<std::uintptr_t>(HandlerScope::endpoint()));
}

void StreamWait::on_abort(Abort cause) {
  const RpcError why = error_for(cause, Ran::maybe);
  end->reader.stop_waiting(id());
  if (what_ != For::item) end->abort(why);
  fail(end->describe(why));
}

StreamEnd::StreamEnd(std::shared_ptr<Caller> user, RoutePtr route, std::uint64_t read_type)
    : RefsEnv{std::move(user)}, Stream(caller->listener()), route_(std::move(route)), read_type_(read_type) {}

OperationPtr StreamEnd::wait_for_item() { return std::make_shared<StreamWait>(share(this), StreamWait::For::item); }

OperationPtr StreamEnd::wait_to_write(BodyPtr item, std::size_t size) {
  return std::make_shared<StreamWait>(share(this), StreamWait::For::room, std::move(item), size);
}

BodyPtr StreamEnd::read() {
  caller->state().check_not_inherited();
  if (!reader.is_ready()) wait_for_item()->await();
  return take();
}

BodyPtr StreamEnd::take() {
  std::optional<BodyPtr> item = reader.take();
  if (!item) throw RpcError(ErrorCode::invalid_argument, "another read has taken the item: make one at a time");
  if (!*item) return nullptr;
  try {
    (*item)->check();
    if (read_type_ == 0 || (*item)->type() == read_type_) return *std::move(item);
    throw RpcError(ErrorCode::bad_message,
                   fmt::format("it has type @0x{}, not @0x{}", hexadecimal((*item)->type()), hexadecimal(read_type_)));
  } catch (const RpcError& fault) {
    const RpcError why(fault.code(), fmt::format("an item cannot be read: {}", fault.what()), Ran::yes);
    abort(why);
    throw describe(why);
  }
}

void StreamEnd::write(const BodyPtr& item) {
  caller->state().check_not_inherited();
  reader.start();
  try {
    if (writer.try_write(item, item->size(), HandlerScope::take_flush())) return;
  } catch (const RpcError& error) {
    if (error.code() == ErrorCode::too_large || writer.discards()) abort(error);
    throw;
  }
  wait_to_write(item, item->size())->await();
}

void StreamEnd::abort(const RpcError& why) {
  if (caller->state().is_inherited()) return;
  const auto self = shared_from_this();
  const RpcError described = describe(why);
  before_abort();
  writer.fail(described, Items::dropped);  // First, so that no write succeeds once a read has failed.
  reader.end(described, Items::dropped);
  on_aborted();
}

}  // namespace rpcenv::detail
