#pragma once

#include <atomic>

#include "tests/support/probe.h"

namespace test {

using StreamCall = rpcenv::RpcStreamContext<Bytes>;

/// Gives an endpoint that is not yet registered these handlers of streams:
///
/// - a `Series` gets the outputs 0 to `count - 1`; then its inputs, which must count from 0 too, are read
/// - "drive" goes to `kept`, so that the test can play the handler's end
struct Streamer {
  struct Record {
    Queue<StreamCall> kept;
    Queue<RpcError> failures;  ///< What has ended a `Series` early.
    std::atomic<std::int64_t> started = 0;
    std::atomic<std::int64_t> written = 0;
    std::atomic<std::int64_t> read = 0;
    std::atomic<std::int64_t> ends_read = 0;
  };

  explicit Streamer(rpcenv::RpcEndpoint& endpoint);

  Record* operator->() const { return record.get(); }

  const std::shared_ptr<Record> record = std::make_shared<Record>();
};

Message<Series> series(std::int64_t count, std::uint32_t padding = 0);
Message<Series::Input> input(std::int64_t value, std::size_t padding = 0);

/// Reads to the end, counting in `read`. Throws `std::logic_error` unless each output has the value that is due.
void read_series(const rpcenv::RpcStream<Series>& stream, std::int64_t& read);

}  // namespace test
