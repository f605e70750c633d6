#include "transport/transport.h"

#include "serialization/base/refusals.h"
#include "serialization/base/text.h"

namespace rpcenv {

Transport::Transport(const std::shared_ptr<Runtime>& runtime, std::unique_ptr<Network> network,
                     TransportOptions options, std::shared_ptr<TransportListener> listener)
    : network_(std::move(network)),
      context_(std::make_shared<TransportContext>(std::move(options), std::move(listener),
                                                  [runtime] { return runtime->now(); })),
      table_(context_, *this),
      alarm_(network_->make_alarm([this] { table_.tick(); })),
      drained_changed_(*runtime) {}

void Transport::stop(Duration limit) {
  if (std::exchange(stopped_, true)) return;
  network_->stop_listening();
  persist([this] { table_.drain(); });
  {
    std::unique_lock lock(mutex_);
    drained_changed_.wait_until(lock, after(context_->now(), limit), [this] { return drained_; });
  }
  persist([&] {
    table_.abort(
        {ErrorCode::env_stopped,
         fmt::format("this env has shut down, after flushing for {} (spark.rpc.shutdownTimeout)", describe(limit))});
  });
  alarm_->stop();
  network_->stop();
}

void Transport::on_drained() {
  const std::lock_guard lock(mutex_);
  drained_ = true;
  drained_changed_.notify_all();
}

}  // namespace rpcenv
