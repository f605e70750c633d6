#include "transport/flow/stream_table.h"

#include "serialization/base/text.h"
#include "transport/flow/stream.h"

namespace rpcenv {

void StreamTable::add(StreamEndId id, std::shared_ptr<Stream> stream) {
  const std::lock_guard lock(mutex_);
  if (!id.is_asker && served_ >= context_.options.max_streams) {
    throw RpcError(ErrorCode::overloaded,
                   fmt::format("its env has {} streams open from this one (spark.rpc.maxStreams)", served_));
  }
  if (!streams_.emplace(id, std::move(stream)).second)
    throw RpcError(ErrorCode::bad_message, "another stream has the same call");
  served_ += id.is_asker ? 0 : 1;
}

void StreamTable::remove(StreamEndId id) {
  decltype(streams_)::node_type removed;
  const std::lock_guard lock(mutex_);
  removed = streams_.extract(id);
  served_ -= id.is_asker ? 0 : 1;
}

std::shared_ptr<Stream> StreamTable::find(StreamEndId id) const {
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(id);
  return found == streams_.end() ? nullptr : found->second;
}

void StreamTable::on_signal(const frames::Stream& frame) {
  const StreamEndId id = frame.from.other_end();
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds) throw RpcError(ErrorCode::bad_message, fmt::format("a stream {} {} bytes", what, frame.bytes));
  };
  const bool accepts = frame.signal == StreamSignal::accept && id.is_asker;
  const auto stream = accepts ? context_.listener->on_stream_accepted(id.call) : find(id);
  if (!stream) return;
  switch (frame.signal) {
    case StreamSignal::accept:
      return stream->attach(link_, id);
    case StreamSignal::credit:
      require(frame.bytes <= max_credit, "is given credit for");
      return stream->writer.add_credit(frame.bytes);
    case StreamSignal::want:
      require(frame.bytes <= cost_of(context_.options.max_message_size), "wants credit for");
      return stream->reader.want(frame.bytes);
    case StreamSignal::give_back:
      return require(stream->reader.take_back(frame.bytes), "was never lent the returned");
    case StreamSignal::end:
      if (!id.is_asker) stream->reader.end(std::nullopt, Items::kept);
      return;
    case StreamSignal::release:
      if (!id.is_asker && stream->reader.has_clean_end()) stream->writer.discard_the_rest();
      return;
    default:
      return;
  }
}

void StreamTable::return_idle_credit() const {
  std::unique_lock lock(mutex_);
  const auto streams = streams_;
  lock.unlock();
  for (const auto& [id, stream] : streams) stream->writer.return_idle_credit();
}

}  // namespace rpcenv
