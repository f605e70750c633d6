#include "rpcenv/endpoints/dead_letters.h"

#include "serialization/base/text.h"
#include "serialization/frames/failure.h"
#include "serialization/frames/header_codec.h"

namespace rpcenv::detail {
namespace {

Headers headers_if_sound(const BodyPtr& encoded) try {
  return encoded ? decode_headers(*encoded) : Headers();
} catch (...) {
  return {};
}

}  // namespace

void DeadLetters::set_callback(Callback callback) {
  auto replaced = callback ? std::make_shared<const Callback>(std::move(callback)) : nullptr;
  const std::lock_guard lock(mutex_);
  callback_.swap(replaced);
}

void DeadLetters::add(std::string_view endpoint, BodyPtr message, const BodyPtr& headers, const RpcError& reason,
                      SpentCredit credit, Reservation charge) {
  counts_.add(reason.code());
  std::unique_lock lock(mutex_);
  auto callback = callback_;
  lock.unlock();
  const auto text = [&] { return fmt::format("dropped a message to {}: {}", quote(endpoint), reason.what()); };
  if (callback) {
    if (Tracer* tracer = warnings_.tracer()) tracer->on_note(text());
    DeadLetter letter{std::string(endpoint), AnyMessage(std::move(message)), reason};
    return inbox_.post([callback = std::move(callback), letter = std::move(letter), headers, kept = std::move(credit),
                        charge = std::move(charge)]() mutable {
      charge = {};  // The callback may send the message again.
      letter.headers = headers_if_sound(headers);
      (*callback)(letter);
    });
  }
  if (!state_.is_stopping() && warnings_.log_lazily(text)) return;
  lock.lock();
  if (untold_++ == 0) first_untold_ = fmt::format("{}: {}", quote(endpoint), reason.what());
}

void DeadLetters::refuse(Arrival request, const RpcError& why) {
  const std::string name = request.credit.lane();
  if (request.call != 0)
    return void(
        request.credit.link().reply(name, request.call, encode_failure(why), Flush::posted, ReplyMode::droppable));
  add(name, std::move(request.body), request.headers, why, std::move(request.credit));
}

void DeadLetters::close() {
  inbox_.close();
  set_callback(nullptr);
  const std::lock_guard lock(mutex_);
  if (untold_ == 0) return;
  warnings_.log_always(fmt::format("dropped {} {} not logged above, the first to {}", untold_,
                                   untold_ == 1 ? "message" : "messages", first_untold_));
}

}  // namespace rpcenv::detail
