#include "transport/transport.h"

namespace rpcenv {

Transport::Transport(const std::shared_ptr<Runtime>& runtime, std::unique_ptr<Network> network,
                     TransportOptions options, std::shared_ptr<TransportListener> listener)
    : network_(std::move(network)),
      context_(std::make_shared<TransportContext>(std::move(options), std::move(listener),
                                                  [runtime] { return runtime->now(); })),
      table_(context_, *this),
      alarm_(network_->make_alarm([this] { table_.tick(); })),
      drained_changed_(*runtime) {}

void Transport::leave() {
  network_->stop_listening();
  table_.say_leaving();
}

void Transport::drain() { table_.drain(); }

bool Transport::await_drained(TimePoint limit) {
  std::unique_lock lock(mutex_);
  return drained_changed_.wait_until(lock, limit, [this] { return drained_; });
}

void Transport::stop(std::string_view cause) {
  if (std::exchange(stopped_, true)) return;
  network_->stop_listening();
  table_.abort({ErrorCode::env_stopped, "this env has shut down, and " + std::string(cause)});
  alarm_->stop();
  network_->stop();
}

void Transport::on_drained() {
  const std::lock_guard lock(mutex_);
  drained_ = true;
  drained_changed_.notify_all();
}

}  // namespace rpcenv
