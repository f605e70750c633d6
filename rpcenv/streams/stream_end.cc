#include "rpcenv/streams/stream_end.h"

#include "rpcenv/calls/handler_scope.h"
#include "serialization/base/text.h"

namespace rpcenv::detail {

class StreamEnd::Wait final : public Procedure {
 public:
  Wait(std::shared_ptr<StreamEnd> end, Purpose purpose, std::size_t size)
      : end_(std::move(end)), purpose_(purpose), size_(size) {}

  void start(Caller& /*caller*/, CallRequest request, CallId ticket) override {
    if (purpose_ == Purpose::reply) {
      end_->reader.skip_the_rest();
      end_->writer.finish();
    }
    end_->reader.start();
    if (purpose_ == Purpose::room) return end_->writer.write(std::move(request.body), size_, ticket);
    const CallOwner* const endpoint = HandlerScope::endpoint();
    end_->reader.wait(ticket, is_blocking ? ItemReader::blocked_thread : endpoint == nullptr ? 0 : endpoint->id());
  }

  // Only a read can be given up and leave no gap.
  void give_up(CallId ticket, GiveUp cause) override {
    const RpcError why = given_up(cause, Ran::maybe);
    end_->reader.stop_waiting(ticket);
    if (purpose_ != Purpose::item) end_->abort(why);
    end_->caller->on_undelivered(ticket, end_->describe(why));
  }

  bool is_blocking = false;

 private:
  const std::shared_ptr<StreamEnd> end_;
  const Purpose purpose_;
  const std::size_t size_;
};

StreamEnd::StreamEnd(std::shared_ptr<Caller> user, RoutePtr route, std::uint64_t read_type)
    : RefsEnv{std::move(user)}, Stream(caller->listener()), route_(std::move(route)), read_type_(read_type) {}

Caller& StreamEnd::live_caller() const {
  caller->state().check_not_inherited();
  return *caller;
}

CallRequest StreamEnd::wait_for(Purpose purpose, std::size_t size) {
  return wait_request(std::make_shared<Wait>(std::static_pointer_cast<StreamEnd>(shared_from_this()), purpose, size),
                      route_);
}

void StreamEnd::await(CallRequest wait) const {
  if (auto* const own = dynamic_cast<Wait*>(wait.procedure.get())) own->is_blocking = true;
  live_caller().await(std::move(wait));
}

BodyPtr StreamEnd::read() {
  live_caller();
  if (!reader.is_ready()) await(wait_for_item());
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
  Caller& live = live_caller();
  reader.start();
  try {
    if (writer.try_write(item, item->size(), HandlerScope::take_flush())) return;
  } catch (const RpcError& error) {
    if (error.code() == ErrorCode::too_large || writer.discards()) abort(error);
    throw;
  }
  live.await(wait_to_write(item));
}

CallRequest StreamEnd::wait_to_write(BodyPtr item) {
  CallRequest request = wait_for_room(item->size());
  request.body = std::move(item);
  return request;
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
